"""Input past a limit is refused before it is loaded: here, by a process that hasn't the memory to load it."""

import sys
import zipfile

import h5py
import numpy as np
import pytest

from tests.conftest import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
CAPPED = """
import resource, shlex, sys
from typer.testing import CliRunner
from bearing_edge.cli import app
import bearing_edge.io.text, bearing_edge.io.hdf5, bearing_edge.monitor.service, bearing_edge.diagnosis.files
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 2**20,) * 2)
for line in sys.argv[1:]:
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    print(result.exit_code, "the limit is" in result.output)
"""


def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    for name, start in (
        ("huge.csv", b"1.5\n"),
        ("huge.mat", b"MATLAB"),
        ("list.txt", b"path,label\n"),
        ("huge.toml", b""),
    ):
        with (tmp_path / name).open("wb") as file:
            file.write(start * 2000)
            file.truncate(3 * 2**30)  # sparse, so it takes no room
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**11,), "f4", chunks=(1024,))
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.int8, (2**29,))
    with zipfile.ZipFile(tmp_path / "bomb.bearing", "w") as archive:
        archive.writestr("bearing-edge.json", "{}")
        archive.infolist()[0].file_size = 2**30
    commands = [f"inspect {tmp_path}/huge.{suffix}" for suffix in ("csv", "mat", "h5", "npy")]
    commands += [
        f"inspect {tmp_path}/list.txt",
        f"monitor {tmp_path}/huge.toml",
        f"diagnose x --model {tmp_path}/bomb.bearing",
    ]
    assert python("-c", CAPPED, *commands).splitlines() == ["2 True"] * len(commands)
