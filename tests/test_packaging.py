"""The wheel, and the kit that carries it to a board. These fetch packages."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.conftest import ROOT, STORED
from tests.native import needs, run

pytestmark = pytest.mark.slow
MODEL = STORED / "simulated-v1.bearing"


def make_kit(out, jetpack, *options):
    pytest.importorskip("uv")
    run(sys.executable, ROOT / "export/make_kit.py", MODEL, "--jetpack", jetpack, "--out", out, *options)
    return sorted(path.name.lower() for path in (out / "wheels").iterdir())


@pytest.mark.parametrize(("jetpack", "python"), [(6, "cp310"), (7, "cp312")])
def test_the_kits_wheels_resolve_for_the_board(tmp_path, jetpack, python):
    wheels = make_kit(tmp_path / "kit", jetpack)
    assert all(name.endswith(("-any.whl", "aarch64.whl")) for name in wheels)
    assert all(
        any(name.startswith(f"{package}-") and python in name for name in wheels)
        for package in ("numba", "cuda_bindings")
    )
    assert not [name for name in wheels if name.startswith(("torch", "triton", "tensorrt"))]
    with zipfile.ZipFile(next((tmp_path / "kit/wheels").glob("bearing_edge-*"))) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"bearing_edge"}
    assert {"bearing_edge/runtime/cuda/source/kanmsconv.cu", "bearing_edge/datasets/downloads.csv"} <= set(names)


def test_a_kit_installs_offline_on_python_3_10_and_numpy_1_26_without_torch(tmp_path, recording):
    if "BEARING_EDGE_PYTHON_3_10" not in os.environ:
        pytest.skip("needs Python 3.10: set BEARING_EDGE_PYTHON_3_10")
    needs("git")
    make_kit(tmp_path / "kit", 6, "--architecture", "x86_64")
    (system := tmp_path / "system/tensorrt").mkdir(parents=True)
    (system / "__init__.py").write_text("__version__ = '10.3.0'\nclass ILogger: pass")
    clean = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}, "cwd": tmp_path}
    board = clean["env"] | {"PYTHON": os.environ["BEARING_EDGE_PYTHON_3_10"], "PYTHONPATH": str(system.parent)}
    (folder := tmp_path / "installed").mkdir()
    (folder / "monitor.toml").write_text("# the owner's own")
    run("sh", tmp_path / "kit/install.sh", folder, env=board)
    assert (folder / "monitor.toml").read_text() == "# the owner's own"

    program, python = folder / "bearing-edge", folder / "environment/bin/python"
    assert run(python, "-c", "import numpy; print(numpy.__version__)", **clean).startswith("1.26")
    run(python, "-m", "pip", "check", **clean)
    found = run(program, "doctor", **clean)
    assert "TensorRT 10.3.0" in found
    assert "torch is not installed" in found
    assert "is valid" in run(program, "monitor", folder / "monitor.toml.new", "--check", **clean)
    source = "from bearing_edge.runtime.cuda.compiler import source_folder as f; print((f() / 'geometry.h').exists())"
    assert run(python, "-c", source, **clean) == "True\n"

    def works():
        for precision in ("fp32", "fp16", "int8"):
            run(program, "export", MODEL, "--precision", precision, "--out", tmp_path / "m.onnx", **clean)
        arguments = (
            recording("inner", rate=12_800),
            "--model",
            MODEL,
            "--rpm",
            1770,
            "--bearing",
            "6205",
            "--unit",
            "g",
        )
        return "fault (inner)" in run(program, "diagnose", *arguments, **clean)

    assert works()
    # The same from a git URL, and with the oldest ONNX Runtime that must read the files.
    repository = tmp_path / "repository"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm copy"):
        run("git", *step.split(), cwd=repository)
    run(
        python,
        "-m",
        "pip",
        "install",
        "--force-reinstall",
        "--no-deps",
        f"git+{repository.as_uri()}",
        "onnxruntime==1.16.3",
        **clean,
    )
    assert works()
