"""The order, choice and saving of `bench.on_gpu`'s jobs. tests/test_emulated_gpu.py rehearses the jobs themselves."""

import json
import time
from dataclasses import asdict

import pytest

from bench import on_gpu, records


@pytest.fixture
def started(monkeypatch, tmp_path):
    """Each process that would run, with the measures that were on disk by then. `outcomes` overrides success."""

    class Started(dict):
        outcomes = {}  # noqa: RUF012

    def run(steps, name, command, deadline):
        seen[name] = set(saved(tmp_path))
        if isinstance(outcome := seen.outcomes.get(name), type):
            raise outcome
        return outcome, "" if outcome else json.dumps(asdict(records.Figure("gpu", name, 1.0)))

    seen = Started()
    monkeypatch.setattr(on_gpu.Steps, "run", run)
    return seen


def saved(folder):
    (path,) = folder.glob("*.json")
    return {figure.measure: figure.value for figure in records.read(path)[1]}


def test_chosen_jobs_run_headline_first_and_are_saved_one_by_one(started, tmp_path):
    assert on_gpu.main(["training", "--out", str(tmp_path), "inference-1", "device-time"]) == 0
    timed = [name for name in started if "compiling" not in name]
    assert timed == ["device-time", "inference-1", "training-32", "training-1024"]
    assert all(started[name] == set(timed[:index]) for index, name in enumerate(timed))


def test_running_out_of_time_loses_nothing_and_a_failure_lasts_until_it_is_mended(started, tmp_path, capsys):
    arguments = ["kan", "--out", str(tmp_path)]
    on_gpu.main(arguments)
    started.outcomes.update({"kan-model": "failed with status 1", "kan-large": on_gpu.OutOfTime})
    assert on_gpu.main(arguments) == 1
    assert saved(tmp_path) == {"kan-model": 1, "kan-large": 1, "Benchmark kan-model": "failed with status 1"}
    assert "To go on: python -m bench.on_gpu kan-large --bundle" in capsys.readouterr().out
    started.outcomes.clear()
    assert on_gpu.main(arguments) == 0
    assert saved(tmp_path)["Benchmark kan-model"] == "ran"


def test_a_job_is_ended_at_its_deadline(tmp_path):
    steps = on_gpu.Steps(tmp_path, tmp_path, rehearse=False)
    with pytest.raises(on_gpu.OutOfTime):
        steps.run("endless", ["sleep", 600], time.monotonic() + 0.2)


def test_every_benchmark_is_in_a_round_and_an_unknown_job_is_refused(capsys):
    from bench.gpu_jobs import JOBS

    assert {job for job in on_gpu.JOBS if not job.startswith(("tests-", "sanitizer-"))} == set(JOBS)
    with pytest.raises(SystemExit):
        on_gpu.main(["inferense"])
    assert "inference-4096" in capsys.readouterr().err
