"""Writing a file without ever leaving half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bearing_edge.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    target = Path(path)
    check_writable(target)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def check_writable(path: Path, *inputs: Path) -> None:
    """Fail before long work, not after it, if its result couldn't be saved or would overwrite one of `inputs`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command; write the result somewhere else")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't create the folder {path.parent}: {error.strerror}") from error
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"can't write to the folder {path.parent}")
