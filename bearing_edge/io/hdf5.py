"""HDF5, and MAT 7.3, which is HDF5 with conventions of its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from bearing_edge.io.channels import Channel
from bearing_edge.io.variables import find_channels

_DEEPEST = 16  # links and references can form cycles
_MOST_REFERENCES = 1024


def _flatten(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    prefix = f"{path}." if path else ""
    if depth > _DEEPEST:
        return
    for name in node.attrs:
        if not name.startswith("MATLAB_"):
            yield prefix + name, node.attrs[name]
    if isinstance(node, h5py.Group):
        for name in node:
            if not name.startswith("#") and isinstance(node.get(name, getlink=True), h5py.HardLink):
                yield from _flatten(prefix + name, node[name], depth + 1)
    elif not isinstance(node, h5py.Dataset) or node.shape is None:
        return
    elif h5py.check_ref_dtype(node.dtype):  # a MATLAB cell, or a field of an array of structs
        for index, reference in enumerate(node[()].ravel() if node.size <= _MOST_REFERENCES else ()):
            yield from _flatten(f"{prefix}{index}", node.file[reference], depth + 1)
    elif node.attrs.get("MATLAB_class") == b"char":
        yield path, node[()].astype("<u2").tobytes().decode("utf-16-le", "replace")
    elif node.dtype.names:
        yield from ((prefix + name, node[name]) for name in node.dtype.names)
    else:
        yield path, node


def channels(path: Path) -> list[Channel]:
    # The file stays open for as long as a channel refers to one of its data sets.
    return find_channels(dict(_flatten("", h5py.File(path, "r"), 0)))
