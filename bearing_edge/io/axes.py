"""Tells times and sample counters from waveforms, whatever they are called."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from bearing_edge.arrays import Array
from bearing_edge.errors import InputError
from bearing_edge.io import headings
from bearing_edge.io.moments import from_unix, plausible

# A "ramp" rises too steadily to be a waveform, but nothing says that it is time.
Role = Literal["waveform", "time", "counter", "ramp"]
JUDGED_VALUES = 64
_FEWEST_VALUES = 16
_PARTS = 8


@dataclass(frozen=True, eq=False)
class Axis:
    """A value for each sample, which says when it was taken or counts it."""

    values: Array
    tick: float | None = None  # the seconds in one unit of `values`, if the file says
    kind: Literal["time", "counter", "arrival"] = "time"  # "arrival": when a PC received the sample
    binding: bool = True  # False if only its length ties it to the samples

    @property
    def unix_tick(self) -> float | None:
        """Times since 1970 show their unit by their size."""
        if self.kind == "counter" or self.values.dtype.kind in "mM" or not len(self.values):
            return None
        ticks = [self.tick] if self.tick else [1.0, 1e-3, 1e-6, 1e-9]
        return next((tick for tick in ticks if from_unix(float(self.values[0]) * tick)), None)

    @property
    def start(self) -> datetime | None:
        if self.values.dtype.kind == "M" and len(self.values):
            return plausible(self.values[0].astype("M8[us]").item())
        tick = self.unix_tick
        return from_unix(float(self.values[0]) * tick) if tick else None


def axis_of(role: Role, values: Array, tick: float | None, binding: bool = True) -> Axis:
    return Axis(values, None, "counter", binding) if role == "counter" else Axis(values, tick, "time", binding)


def role_of(name: str, first: Array, later: Array, leads: bool) -> Role:
    """From its name, its first `JUDGED_VALUES` values, and as many later ones. `leads`: it is the first column."""
    if headings.is_time_name(name) and len(name) > 1:
        return "time"
    steps = np.diff(first.astype(np.float64))
    if len(steps) < 7 or not (steps >= 0).mean() >= 0.85:
        return "waveform"
    is_whole = bool((first == np.round(first)).all())
    is_rising = bool((steps > 0).all())
    is_named = headings.is_time_name(name) or headings.is_index_name(name)
    is_expected = is_named or headings.hints_at_time(name) or (leads and name in ("", "#"))
    pace = _pace(first)
    is_steady = pace is not None and abs((_pace(later) or 0) / pace - 1) < 0.1
    is_stepped = is_named and bool((steps >= 0).all() and steps.any())  # a counter of packets, or a coarse clock
    if not (is_steady or is_stepped or (is_expected and is_rising)):
        return "waveform"
    from_zero = bool(first[0] <= 1.01 * steps.mean())
    if leads and from_zero and headings.is_frequency_name(name):
        raise InputError(f"it runs along {name}: it holds a spectrum, not a waveform in time")
    if headings.is_quantity_name(name) and not headings.hints_at_time(name):
        return "waveform"
    if headings.is_time_name(name) or headings.hints_at_time(name):
        return "time"
    if is_whole and (np.median(steps) == 1 or (is_named and not is_rising)):
        return "counter"
    return "time" if is_expected or leads or from_zero else "ramp"


def _pace(values: Array) -> float | None:
    """The step of values that rise along a line, give or take rounding, jitter, and a gap or two."""
    if len(values) < _FEWEST_VALUES:
        return None
    stride = (len(values) - 1) // _PARTS
    advances = np.diff(values[::stride].astype(np.float64))
    usual = float(np.median(advances))
    along = np.abs(advances - usual) <= 0.35 * usual
    if not usual > 0 or along.sum() < len(advances) - 2:
        return None
    return float(advances[along].mean()) / stride
