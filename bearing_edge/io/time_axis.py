"""The sample rate that a column of times shows, and the gaps in it."""

import numpy as np

from bearing_edge.arrays import Array, Float64
from bearing_edge.errors import InputError

# Times without a unit are seconds if they step by no more than this. As milliseconds, they would mean 500 kHz or more.
_LONGEST_BARE_STEP = 2e-3


def rate_from_times(times: Array, seconds_per_tick: float | None) -> float | None:
    """None if the unit of `times` can't be known. Raises on a gap, whose two sides don't belong together."""
    if len(times) < 2:
        return None
    if times.dtype.kind in "mM":
        times, seconds_per_tick = (times - times[0]) / np.timedelta64(1, "s"), 1.0
    if times.dtype != np.float64:
        times = (times - times[0]).astype(np.float64)
    steps, step = np.diff(times), float(times[-1] - times[0]) / (len(times) - 1)
    shortest, longest = steps.min(), steps.max()
    if not np.isfinite(shortest + longest):
        raise InputError(f"the time of sample {np.flatnonzero(~np.isfinite(times))[0] + 1:,} is missing")
    if shortest < 0:
        raise InputError(f"time runs backwards after sample {np.flatnonzero(steps < 0)[0] + 1:,}")
    if step == 0:
        return None
    if longest > 1.5 * step:
        _refuse_gaps(times, steps, step)
    if seconds_per_tick is None and step > _LONGEST_BARE_STEP:
        return None
    # Rounded times leave the rate uncertain. Take the roundest number that fits them.
    rate = 1 / (step * (seconds_per_tick or 1.0))
    uncertainty = max(float(longest - shortest) / (step * len(steps)), 1e-9)
    return next(r for digits in range(2, 18) if abs((r := float(f"{rate:.{digits}g}")) / rate - 1) <= uncertainty)


def _refuse_gaps(times: Float64, steps: Float64, step: float) -> None:
    """Rounding or jitter makes a long step that its neighbours pay back. After a gap, the clock stays ahead."""
    count = len(times)
    reach = max(min(max(64, 2 * count // int(np.count_nonzero(steps))), count // 8), 1)
    ahead = np.concatenate([[0.0], np.cumsum(times - times[0] - step * np.arange(count))])
    long = np.flatnonzero(steps > 1.5 * step) + 1
    before, after = np.maximum(long - reach, 0), np.minimum(long + reach, count)
    shift = (ahead[after] - ahead[long]) / (after - long) - (ahead[long] - ahead[before]) / (long - before)
    # At either end there are too few neighbours to pay anything back; there, only an unusual step counts.
    usual = np.quantile(steps[steps > 0], 0.9)
    judged = (after - before == 2 * reach) | (steps[long - 1] > 1.5 * usual)
    gaps = long[judged & (shift > 0.6 * (steps[long - 1] - step))]
    if len(gaps):
        first = gaps[0]
        raise InputError(
            f"there is a gap in time after sample {first:,}: from {times[first - 1]:.10g} to {times[first]:.10g}, "
            f"where the usual step is {usual:.4g}. Split the file there"
        )
