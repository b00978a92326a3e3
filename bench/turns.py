"""Contenders are timed in turns, so that a noisy machine slows all alike."""

import sys
import time
from collections.abc import Callable, Mapping

_WARMING_CALLS, _WARMING_SECONDS = 30, 0.02
_CPU_CLOCK_IS_FINE = sys.platform == "linux"  # on Windows it moves in steps of 16 ms
Work = Callable[[], object]


def warm(work: Work) -> None:
    """After the others' turns, a short call needs some twenty repeats to settle. OpenVINO's second is 3x too slow."""
    deadline = time.perf_counter() + _WARMING_SECONDS
    for _ in range(_WARMING_CALLS):
        work()
        if time.perf_counter() > deadline:
            break


def turn(work: Work, calls: int, never_waits: bool = False) -> list[float]:
    """The seconds of each call, after warming.

    Work that `never_waits` isn't charged for other processes' time, which would fall most on the slowest.
    """
    warm(work)
    seconds = []
    for _ in range(calls):
        used = time.process_time()
        start = time.perf_counter()
        work()
        passed = time.perf_counter() - start
        used = time.process_time() - used
        seconds.append(min(passed, used) if never_waits and _CPU_CLOCK_IS_FINE else passed)
    return seconds


def in_turns(contenders: Mapping[str, Work], turns: int, calls: int) -> dict[str, list[float]]:
    """Of work on one thread of the CPU."""
    seconds = {name: [] for name in contenders}
    for _ in range(turns):
        for name, work in contenders.items():
            seconds[name] += turn(work, calls, never_waits=True)
    return seconds
