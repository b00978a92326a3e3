"""What must hold on the public recordings. docs/results.md has the figures that take longer to measure."""

from collections import Counter

import pytest

from bearing_edge.io import ReadOptions
from bearing_edge.io.manifest import read_labelled

pytestmark = pytest.mark.slow
IMS = ("--scale", 32.768, "--unit", "g", "--rpm", 2000)
IMS_BEARING = "bpfo=7.09,bpfi=8.91,bsf=4.20,ftf=0.443"


@pytest.fixture
def ims_baseline(cli, real_data, tmp_path):
    cli("baseline", *sorted((real_data / "ims").glob("[01]*.wav")), "--out", path := tmp_path / "ims.baseline", *IMS)
    return path


def test_physics_on_cwru_and_hit_sm(cli, real_data):
    found = Counter()
    for manifest in (real_data / "cwru/all.csv", real_data / "hit-sm/all.csv"):
        for entry, line in zip(
            read_labelled(manifest, ReadOptions()), cli("diagnose", manifest, "--json").lines, strict=True
        ):
            found[entry.label.split("_")[0], line["label"]] += 1
    assert found.total() == 58
    assert found["healthy", None] == 4
    assert found["healthy", None] + found["inner", "inner"] + found["outer", "outer"] >= 42
    assert sum(count for (truth, named), count in found.items() if named not in (truth, None)) <= 1


def test_a_run_to_failure(cli, real_data, ims_baseline):
    lines = cli(
        "diagnose", real_data / "ims", "--baseline", ims_baseline, "--bearing", IMS_BEARING, *IMS, "--json"
    ).lines
    by_number = {int(line["file"].rpartition("/")[2][:3]): line for line in lines}
    assert sum(line["state"] != "healthy" for number, line in by_number.items() if number <= 500) <= 1
    assert not any(line["state"] == "healthy" for number, line in by_number.items() if number >= 540)
    assert (by_number[600]["label"], by_number[983]["state"]) == ("outer", "stopped")


def test_the_monitor_raises_one_alarm_on_it(cli, real_data, ims_baseline, tmp_path):
    (config := tmp_path / "ims.toml").write_text(f"""
        [[points]]
        name = "bearing 1"
        baseline = "{ims_baseline}"
        bearing = "{IMS_BEARING}"
        rpm = 2000
        scale = 32.768
        unit = "g"
        source = {{ kind = "replay", path = "{real_data / "ims"}", interval = 2400 }}""")
    (event,) = [line for line in cli("monitor", config).lines if line["type"] == "event"]
    assert (event["change"], event["label"]) == ("raised", "outer")
    assert 500 < 4 * (event["number"] - 1) <= 560


def test_the_papers_recipe_on_cwru(cli, real_data, tmp_path):
    arguments = (
        "--data-dir",
        real_data / "cwru",
        "--recipe",
        "paper",
        "--epochs",
        8,
        "--out",
        tmp_path / "m.bearing",
        "--json",
    )
    (result,) = cli("train", "cwru", *arguments).lines
    assert (result["hop"], result["split"], len(result["labels"])) == (64, "time", 10)
    assert result["accuracy"] > 0.95  # after 8 of its 50 epochs; bench/test_accuracy.py runs them all
