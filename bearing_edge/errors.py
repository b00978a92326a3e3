"""Errors that a user can act on. The command line prints them without a traceback."""

import importlib
from types import ModuleType


class BearingEdgeError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(BearingEdgeError, ValueError):
    """A recording, manifest or option can't be used as given."""


class BundleError(InputError):
    """A bundle is damaged, foreign or too new, or a model can't be stored as one."""


class BackendError(BearingEdgeError, RuntimeError):
    """A backend, compiler or optional dependency can't do its job on this machine."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BackendError(
            f"{module} can't be imported ({error}). Install it from the project's folder: pip install '.[{extra}]'"
        ) from error
