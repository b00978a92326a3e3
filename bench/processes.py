"""The time and peak memory of a whole process."""

import subprocess
import sys
from dataclasses import dataclass

from bench.records import ROOT

# A small process in between, since a child's peak counts the pages that it shared with its parent before exec.
_WRAPPER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, file=sys.stderr)
sys.exit(status)
"""


@dataclass(frozen=True)
class Used:
    seconds: float
    cpu_seconds: float
    megabytes: float  # of the largest of it and its children
    output: str


def measure_python(*arguments, environment=None) -> Used:
    command = [sys.executable, "-c", _WRAPPER, sys.executable, *map(str, arguments)]
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-2000:]
    return Used(*map(float, ran.stderr.splitlines()[-1].split()), ran.stdout)


def measure(*arguments, runs=1, environment=None) -> Used:
    """Of a bearing-edge command: the run with the median time."""
    found = sorted(
        (measure_python("-m", "bearing_edge", *arguments, environment=environment) for _ in range(runs)),
        key=lambda used: used.seconds,
    )
    return found[runs // 2]
