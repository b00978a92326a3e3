"""The loaders, on simulated files in each data set's documented layout. Downloads go to a server on loopback."""

import csv
import hashlib
import http.server
import threading
import zipfile
from collections import Counter
from functools import partial

import numpy as np
import pytest
import scipy.io

from bearing_edge import InputError
from bearing_edge.datasets import download
from bearing_edge.datasets.public import DATASETS
from bearing_edge.datasets.sources import load_dataset
from bearing_edge.datasets.splits import split_corpus


def signal_of(name):
    return np.random.default_rng(list(name.encode())).normal(size=300).round(5)


def write_cwru(path, signal):
    others = {"X098_DE_time": signal[::-1, None]} if path.stem == "99" else {}
    scipy.io.savemat(
        path,
        others | {f"X{int(path.stem):03}_{end}_time": sign * signal[:, None] for end, sign in (("FE", -1), ("DE", 1))},
    )


def write_pu(path, signal):
    channels = np.array(
        [("force", signal[:40]), ("vibration_1", signal), ("speed", -signal)], [("Name", "O"), ("Data", "O")]
    )
    axes = np.array([("", np.arange(300.0)), ("", np.arange(40.0))], channels.dtype)
    scipy.io.savemat(path, {path.stem: {"X": axes, "Y": channels}})


def write_sdust(path, signal):
    scipy.io.savemat(path, {"Signal": {"y_values": {"values": signal[:, None] * np.arange(1, 7)}}})


def write_seu(path, signal):
    mark = "," if path.name == "ball_20_0.csv" else "\t"
    header = [
        f"Title:{mark}{path.stem}",
        *(f"Setting {n}{mark}{2000 + n}" for n in range(12)),
        mark.join(["Volts/Unit", *"1" * 8]),
        f"On/Off{mark}" + f"ON{mark}" * 8,
        "Data",
    ]
    path.write_text(
        "\n".join(header + [mark.join(map(str, [-value, value, *[2 * value] * 6, ""])) for value in signal])
    )


WRITERS = {
    "cwru": write_cwru,
    "pu": write_pu,
    "sdust": write_sdust,
    "seu": write_seu,
    "jnu": partial(np.savetxt, fmt="%.5f"),
}


def lay_out(name, condition, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for entry in DATASETS[name].entries(condition):
        WRITERS[name](folder / entry.path, signal_of(entry.path.name))


@pytest.mark.parametrize(
    ("data", "classes", "files", "rates", "window"),
    [
        ("cwru:2hp", 10, 10, {12_000, 48_000}, 1024),
        ("pu", 6, 120, {64_000}, 1024),
        ("SDUST", 10, 10, {25_600}, 2048),
        ("seu", 5, 10, {5120}, 1024),
        ("jnu", 4, 12, {50_000}, 1024),
    ],
)
def test_each_layout(data, classes, files, rates, window, tmp_path):
    name, _, condition = data.lower().partition(":")
    lay_out(name, condition or DATASETS[name].conditions[0], tmp_path / "any" / "depth")
    dataset = load_dataset(data, folder=tmp_path)
    labels = Counter(item.label for item in dataset.corpus)
    assert (len(labels), labels.total(), "healthy" in labels, dataset.window) == (classes, files, True, window)
    assert {item.recording.sample_rate for item in dataset.corpus} == rates
    for item in dataset.corpus:
        np.testing.assert_allclose(item.recording.read(), signal_of(item.entry.path.name), atol=1e-6)
    if name == "pu":
        split = split_corpus(dataset.corpus, "auto", 0.001, (0.2, 0.1), 0)
        numbers = [
            {int(span.source.entry.path.stem.rpartition("_")[2]) for span in part}
            for part in (split.train, split.validation, split.test)
        ]
        assert numbers == [set(range(1, 15)), set(range(15, 19)), {19, 20}]


def test_every_file_has_an_address_and_a_missing_one_is_named_with_it(tmp_path):
    for name, dataset in DATASETS.items():
        for condition in dataset.conditions:
            with pytest.raises(InputError, match=rf"Put these in {tmp_path}:\n  \S.*  from https://"):
                load_dataset(f"{name}:{condition}", folder=tmp_path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder, and makes it the registry's only source."""
    pytest.importorskip("pooch")
    (served := tmp_path / "served").mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=served)
    ) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(name):
            with (registry := tmp_path / "registry.csv").open("w") as file:
                rows = [
                    [
                        name,
                        p.name,
                        p.stat().st_size,
                        hashlib.sha256(p.read_bytes()).hexdigest(),
                        f"http://127.0.0.1:{http_server.server_port}/{p.name}",
                    ]
                    for p in served.iterdir()
                ]
                csv.writer(file).writerows([["dataset", "file", "bytes", "sha256", "url"], *rows])
            monkeypatch.setattr(download, "REGISTRY", registry)

        yield served, publish
        http_server.shutdown()


def test_downloads_are_checked_and_kept(server, caplog):
    served, publish = server
    lay_out("jnu", "600", served)
    publish("jnu")
    good = (spoilt := served / "ob600_2.csv").read_bytes()
    spoilt.write_bytes(good + b"0\n")
    with pytest.raises(InputError, match=r"ob600_2.csv can't be downloaded: its checksum.*\n  ob600_2.csv  from"):
        load_dataset("jnu:600")
    spoilt.unlink()
    with pytest.raises(InputError, match="no answer"):
        load_dataset("jnu:600")
    spoilt.write_bytes(good)
    load_dataset("jnu:600")
    for path in served.iterdir():
        path.unlink()
    with caplog.at_level("INFO", "bearing_edge"):
        assert len(load_dataset("jnu:600").corpus) == 4
    assert "Jiangnan University" in caplog.text


def test_archives_are_unpacked(server, tmp_path):
    """They are ZIP here, since nothing free writes RAR. libarchive tells formats apart by content."""
    try:
        import libarchive  # noqa: F401
    except (ImportError, OSError, AttributeError, TypeError):
        pytest.skip("needs libarchive")
    served, publish = server
    lay_out("pu", "N15_M07_F10", tmp_path / "plain")
    for path in (tmp_path / "plain").iterdir():
        with zipfile.ZipFile(served / f"{path.name[12:16]}.rar", "a") as archive:
            archive.write(path, f"../{path.name[12:16]}/{path.name}")
    publish("pu")
    assert len(load_dataset("pu").corpus) == 120
