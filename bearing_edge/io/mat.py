"""MAT files up to version 7, with nested structs and cells."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from bearing_edge import limits
from bearing_edge.io.channels import Channel
from bearing_edge.io.variables import find_channels


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, member in value.items():
            if not name.startswith("__"):
                yield from _flatten(f"{path}.{name}" if path else name, member)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for index, member in enumerate(value):
            # Loggers write channels as an array of structs, each with its own name.
            name = member.get("Name", member.get("name")) if isinstance(member, dict) else None
            yield from _flatten(f"{path}.{name if isinstance(name, str) and name else index}", member)
    else:
        yield path, value


def channels(path: Path) -> list[Channel]:
    limits.at_most("it", path.stat().st_size, limits.FILE_BYTES_IN_MEMORY, "bytes")
    with path.open("rb") as file:
        values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(file))
        limits.at_most("it", values, limits.SAMPLES_IN_MEMORY, "samples")
        return find_channels(dict(_flatten("", scipy.io.loadmat(file, simplify_cells=True))))
