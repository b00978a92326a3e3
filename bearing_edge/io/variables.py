"""Finds the channels, and what is said about them, among the named variables of a MAT, HDF5 or NumPy file."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bearing_edge import limits
from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io.channels import Channel, Series
from bearing_edge.io.headings import RATE_NAMES, is_time_name, key_of, seconds_per_tick, unit_in
from bearing_edge.io.time_axis import rate_from_times

_SHORTEST = 16  # shorter vectors are settings, not waveforms
_MOST_COLUMNS = 64  # with more, which axis is time can't be told


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _is_waveform(value: Any) -> bool:
    if not hasattr(value, "shape") or value.dtype.kind not in "fiu":
        return False
    sizes = [size for size in value.shape or () if size != 1]
    return len(sizes) in (1, 2) and max(sizes) >= _SHORTEST


def _stated(variables: Mapping[str, Any], path: str, names: frozenset[str]) -> Any:
    """The scalar with one of these names that is closest to `path`: on it, beside it, or further up."""
    while True:
        found = {
            np.asarray(value).item()
            for name, value in variables.items()
            if _parent(name) == path and key_of(name.rpartition(".")[2]) in names and math.prod(np.shape(value)) == 1
        }
        if found or not path:
            return found.pop() if len(found) == 1 else None
        path = _parent(path)


def _load(variables: Mapping[str, Any], path: str, column: int | None, axis: str | None) -> Series:
    limits.at_most(path, math.prod(variables[path].shape), limits.SAMPLES_IN_MEMORY, "samples")
    samples: Array = np.squeeze(np.asarray(variables[path]))
    if column is not None:
        # Time runs along the longer axis, whichever order the program that wrote the file keeps them in.
        if min(samples.shape) > _MOST_COLUMNS or samples.shape[0] == samples.shape[1]:
            raise InputError(f"{path} is {samples.shape[0]} x {samples.shape[1]}: save one column for each channel")
        samples = samples[:, column] if samples.shape[0] > samples.shape[1] else samples[column]
    rate, unit = _stated(variables, path, RATE_NAMES), _stated(variables, path, frozenset({"unit", "units"}))
    rate = float(rate) if isinstance(rate, int | float) else None
    if axis is not None and math.prod(variables[axis].shape) == len(samples):
        measured = rate_from_times(np.asarray(variables[axis]).ravel(), seconds_per_tick(axis.rpartition(".")[2]))
        rate = rate or measured
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return Series(samples, rate, unit if isinstance(unit, str) and unit else unit_in(path))


def find_channels(variables: Mapping[str, Any]) -> list[Channel]:
    """`variables` maps dotted paths to arrays, scalars, strings, or data sets that NumPy can read on demand."""
    waveforms = [path for path, value in variables.items() if _is_waveform(value)]
    axes = {_parent(path): path for path in waveforms if is_time_name(path.rpartition(".")[2])}
    found: list[Channel] = []
    for path in waveforms:
        if path in axes.values() and len(waveforms) > 1:
            continue
        axis = axes.get(_parent(path)) if len(waveforms) > 1 else None
        sizes = [size for size in variables[path].shape if size != 1]
        for column in [None] if len(sizes) == 1 else range(min(sizes) if min(sizes) <= _MOST_COLUMNS else 1):
            name = path if column is None else f"{path}.{column}"
            found.append(Channel(name, len(found), partial(_load, variables, path, column, axis)))
    return found
