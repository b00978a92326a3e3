"""The emulated instructions, against sources that owe nothing to this project: CUTLASS's layouts and NumPy's FP16."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

from tests.conftest import ROOT
from tests.native import needs, run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = EVERY_HALF[np.isfinite(EVERY_HALF)]


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Calls a function of kernels/tests/primitives.cpp, and returns its first array."""
    needs("g++")
    path = tmp_path_factory.mktemp("primitives") / "primitives.so"
    flags = ("-std=c++20", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC")
    run("g++", *flags, ROOT / "kernels/tests/primitives.cpp", "-o", path)
    library = ctypes.CDLL(str(path))

    def call(name, *arrays):
        arrays = [np.array(array, order="C") for array in arrays]
        pairs = [arrays[0].size // 2] if name.startswith("each") else []
        getattr(library, name)(*(array.ctypes.data_as(ctypes.c_void_p) for array in arrays), *pairs)
        return arrays[0]

    return call


def cutlass_layout(header, after, name):
    """[lane, value] -> offset, by the first `using NAME = Layout<...>` after some text in one of CuTe's headers."""
    if "BEARING_EDGE_CUTLASS" not in os.environ:
        pytest.skip("needs CUTLASS's headers: set BEARING_EDGE_CUTLASS")
    text = next(Path(os.environ["BEARING_EDGE_CUTLASS"]).glob(f"**/cute/atom/{header}")).read_text()
    definition = text[text.index(after) :].split(f"using {name} =")[1].split(";")[0]
    shape, strides = np.array(re.findall(r"_(\d+)", definition), int).reshape(2, -1)
    # A layout counts with its first mode fastest, and the lane comes first.
    coordinates = np.unravel_index(np.arange(shape.prod()), shape, order="F")
    return (strides @ coordinates).reshape(-1, 32).T


def test_the_tensor_core_layout_is_that_of_cutlass(call):
    header, traits = "mma_traits_sm80.hpp", "struct MMA_Traits<SM80_16x8x16_F16F16F16F16_TN>"
    in_a, in_b = (cutlass_layout(header, traits, name) for name in ("ALayout", "BLayout"))
    in_c = cutlass_layout(header, "", "SM80_16x8_Row")
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-20, 20, shape) for shape in ((16, 16), (8, 16), (16, 8)))  # MxK, NxK and MxN
    sums = call(
        "warp_multiply_tiles",
        np.float32(c.ravel("F")[in_c]),
        np.float16(a.ravel("F")[in_a]),
        np.float16(b.ravel("F")[in_b]),
    )
    np.testing.assert_array_equal(sums, (a @ b.T + c).ravel("F")[in_c])


def test_the_layout_of_a_loaded_tile_is_that_of_cutlass(call):
    given, received = (
        cutlass_layout("copy_traits_sm75.hpp", "struct Copy_Traits<SM75_U32x4_LDSM_N>", name)[:, ::32]  # bits to words
        for name in ("SrcLayout", "DstLayout")
    )
    loaded = call("warp_load_tile", np.zeros((32, 4), np.uint32), np.uint32(given))
    np.testing.assert_array_equal(loaded, received)


def test_a_multiply_add_rounds_once_to_the_nearest_even(call):
    random = np.random.default_rng(0)
    a, b, c = (random.permutation(np.tile(EVERY_HALF, 8)) for _ in range(3))
    b[: 2**16], c[: 2**16] = 0.5, 0  # ties among the subnormal values
    exact = a.astype(np.longdouble) * b + c
    np.testing.assert_array_equal(call("each_multiply_add", a, a, b, c), exact.astype(float).astype(np.float16))


def test_tanh_errs_as_much_as_the_ptx_manual_allows_and_no_more(call):
    errors = np.abs(call("each_tanh", FINITE, FINITE) - np.tanh(FINITE.astype(float)))
    assert 2**-11 <= errors.max() <= 2**-10.987
    corners = np.float16([-np.inf, 0, np.inf, np.nan])
    np.testing.assert_array_equal(call("each_tanh", corners, corners), [-1, 0, 1, np.nan])


def test_gelu_is_close_for_every_value_and_hides_no_overflow(call):
    x = FINITE.astype(float)
    assert (np.abs(call("each_gelu", FINITE, FINITE) - x * ndtr(x)) <= 3e-4 + 1e-3 * np.abs(x)).all()
    broken = np.float16([np.inf, -np.inf, np.nan, np.nan])
    assert not np.isfinite(call("each_gelu", broken, broken)).any()
