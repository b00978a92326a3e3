"""Everything that needs a GPU, in one run with no network: the tests, compute-sanitizer and the benchmarks.

    python -m bench.on_gpu [--bundle BUNDLE] [--out DIR] [--minutes 8] [--rehearse]

The tests and the compilations share the first part of the time. Then each benchmark runs again alone, and only that
run is recorded. A step that fails or runs out of time is recorded as such, and the rest go on.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from bearing_edge.limits import usable_cores
from bench import records, tables
from bench.records import ROOT, Figure

_PREPARING = 0.55  # of the time
_LAUNCH = "import sys, bearing_edge; bearing_edge.load(sys.argv[1], 'cuda')"  # which runs the bundle's check windows
_SMALL_BUNDLE = ROOT / "tests/stored/simulated-v1.bearing"


class Steps:
    def __init__(self, scratch: Path, environment: dict[str, str]) -> None:
        self.scratch, self._environment, self.log = scratch, environment, []

    def run(self, name: str, command: list, deadline: float, **environment: str) -> tuple[str | None, str]:
        """What went wrong, if anything, and the standard output."""
        if time.monotonic() >= deadline:
            return "not run: out of time", ""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            list(map(str, command)), cwd=ROOT, env=self._environment | environment, start_new_session=True, **pipes
        )
        try:
            output, errors = process.communicate(timeout=deadline - time.monotonic())
            problem = f"failed with status {process.returncode}" if process.returncode else None
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            (output, errors), problem = process.communicate(), "failed: out of time"
        self.log.append(f"==== {name}: {problem or 'done'}\n{output[-20_000:]}{errors[-20_000:]}")
        print(f"{name}: {problem or 'done'}", flush=True)
        return problem, output

    def tests(self, name: str, selection: list[str], deadline: float, **environment: str) -> Figure:
        report = self.scratch / f"{name}.xml"
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={self.scratch / name}",
            f"--junitxml={report}",
        ]
        problem, _ = self.run(name, [*command, *selection], deadline, **environment)
        if not report.exists():
            return Figure("gpu", f"Tests: {name}", problem or "failed")
        counts = ElementTree.parse(report).find("testsuite").attrib
        bad = sum(int(counts[kind]) for kind in ("failures", "errors", "skipped"))
        return Figure(
            "gpu",
            f"Tests: {name}",
            problem if problem and not bad else bad,
            "failed or skipped",
            at_most=0,
            detail=f"of {counts['tests']}",
        )

    def sanitizer(self, tool: str, deadline: float) -> Figure:
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None or "EMULATED_GPU" in self._environment:
            return Figure("gpu", f"compute-sanitizer: {tool}", "not run: it needs the program and a real GPU")
        command = [program, "--tool", tool, "--error-exitcode", 1, sys.executable, "-c", _LAUNCH, _SMALL_BUNDLE]
        return Figure("gpu", f"compute-sanitizer: {tool}", self.run(tool, command, deadline)[0] or "clean")

    def benchmark(self, job: str, bundle: Path, deadline: float) -> list[Figure]:
        problem, output = self.run(job, [sys.executable, "-m", "bench.gpu_jobs", job, bundle], deadline)
        figures = [
            Figure(**json.loads(line))
            for line in output.splitlines()
            if line.startswith('{"section"') and line.endswith("}")
        ]
        return figures + [Figure("gpu", f"Benchmark {job}", problem)] * bool(problem)


def _suites(rehearse: bool) -> dict[str, tuple[list[str], dict[str, str], str | None]]:
    """name -> (what pytest selects, its environment, the package that it needs and lacks)."""

    def lacking(*modules: str) -> str | None:
        return None if any(map(find_spec, modules)) else modules[0]

    brief = ["-k", "test_a_trained_model or test_kan_options or test_hypermp or test_the_kernel_on_wide"] * rehearse
    cuda, driver = ["tests/device/test_cuda.py", *brief], "BEARING_EDGE_CUDA_DRIVER"
    suites = {
        "fused-kernel": (cuda, {driver: "cuda-bindings"}, lacking("cuda")),
        "fused-kernel-pycuda": (cuda, {driver: "pycuda"}, lacking("pycuda") or ("a real GPU" if rehearse else None)),
        "tensorrt": (
            ["tests/device/test_tensorrt.py", *brief],
            {driver: "cuda-bindings"} if rehearse else {},
            lacking("tensorrt", "tensorrt_rtx"),
        ),
        "triton": (
            ["tests/ops/test_triton_kernels.py", "--slow", "-n", "0" if rehearse else "3", *brief],
            {},
            lacking("triton"),
        ),
        "triton-hypergraph": (["tests/ops/test_hypergraph.py", "--slow", *brief], {}, lacking("triton")),
    }
    return suites | ({} if rehearse else {"training": (["tests/test_training.py", "-m", "gpu"], {}, None)})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=_SMALL_BUNDLE, help="default: one trained on simulated data")
    parser.add_argument("--out", type=Path, help="for the results and the log. Default: bench/results")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument(
        "--rehearse", action="store_true", help="on the emulated GPU with tiny shapes, to find mistakes"
    )
    options, started = parser.parse_args(), time.monotonic()
    prepared, end = (started + share * (60 * options.minutes - 15) for share in (_PREPARING, 1))
    out = options.out or (Path(tempfile.mkdtemp()) if options.rehearse else records.RESULTS)

    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        }
        environment["TRITON_INTERPRET"] = "1" if options.rehearse else "0"
        if options.rehearse:
            from tests.native import build_emulated_driver

            build_emulated_driver(Path(scratch))
            environment |= {"EMULATED_GPU": "1", "LD_LIBRARY_PATH": scratch}
        steps, bundle = Steps(Path(scratch), environment), options.bundle.resolve()
        from bench.gpu_jobs import JOBS

        groups = [",".join(JOBS)] if options.rehearse else list(JOBS)
        with ThreadPoolExecutor(max(usable_cores() * 3 // 4, 1)) as pool:
            suites = _suites(options.rehearse)
            checks = [
                pool.submit(steps.tests, name, chosen, prepared, **extra)
                for name, (chosen, extra, lacks) in suites.items()
                if not lacks
            ]
            checks += [pool.submit(steps.sanitizer, tool, prepared) for tool in ("memcheck", "racecheck", "synccheck")]
            for job in [] if options.rehearse else reversed(groups[1:]):  # fills the compilers' caches, slowest first
                pool.submit(steps.benchmark, job, bundle, prepared)
        figures = [check.result() for check in checks]
        figures += [
            Figure("gpu", f"Tests: {name}", f"not run: it needs {lacks}")
            for name, (_, _, lacks) in suites.items()
            if lacks
        ]
        for index, job in enumerate(groups):
            share = min((end - time.monotonic()) * 2 / (len(groups) - index), end - time.monotonic())
            figures += steps.benchmark(job, bundle, time.monotonic() + share)

    path = records.save(figures, out)
    path.with_suffix(".log").write_text("\n".join(steps.log))
    print(
        tables.section_table(
            "gpu", {"REHEARSAL: not measurements" if options.rehearse else records.read(path)[0]: figures}
        )
    )
    print(f"Saved {path} and its log.")
    failed = [
        f
        for f in figures
        if str(f.value).startswith(("failed", "not run: out of time")) or (f.missed and f.measure.startswith("Tests"))
    ]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
