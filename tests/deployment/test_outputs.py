"""An output replaces only a file of its own kind."""

import shutil
from importlib.util import find_spec

import onnx
import pytest

needs_rtx = pytest.mark.skipif(find_spec("tensorrt_rtx") is None, reason="needs the rtx extra")
COMMANDS = [
    pytest.param(["export"], id="onnx"),
    pytest.param(["export", "--format", "c"], id="c"),
    pytest.param(["strip"], id="strip"),
    pytest.param(["build", "--target", "sm89"], id="engine", marks=needs_rtx),
]


@pytest.mark.parametrize("command", COMMANDS)
def test_other_files_are_left_alone_and_its_own_is_replaced(cli, command, trained_path, recording, tmp_path):
    onnx.save(onnx.helper.make_model(onnx.GraphProto(), producer_name="another"), foreign := tmp_path / "other.onnx")
    shutil.copy(trained_path, model := tmp_path / "other.bearing")
    (notes := tmp_path / "notes.txt").write_text("bearing-edge export")
    for path in (recording(), foreign, model, notes):
        before = path.read_bytes()
        assert "Give another name" in cli(*command, trained_path, "--out", path, status=2).err
        assert path.read_bytes() == before
    cli(*command, trained_path, "--out", own := tmp_path / "own")
    first = own.stat().st_ino
    cli(*command, trained_path, "--out", own)
    assert own.stat().st_ino != first
