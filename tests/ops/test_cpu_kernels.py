import pytest
import torch

from bearing_edge import ops
from bench.models import scrambled_model
from tests.ops.checks import assert_matches_reference, error
from tests.ops.test_triton_kernels import Branches, Norm, Residual


def rows(batch, channels, length):
    return torch.randn(batch, length, channels).transpose(1, 2)


@pytest.mark.parametrize("gelu", [True, False])
@pytest.mark.parametrize(("offset", "tolerance"), [(0, 5e-5), (1000, 1e-3)])
def test_batch_norm(gelu, offset, tolerance):
    with torch.profiler.profile() as profile:
        assert_matches_reference(
            Norm(48, gelu), 3 * rows(3, 48, 211) + offset, tolerance=tolerance, implementation="auto"
        )
    assert any(event.name == "_BatchNormGelu" for event in profile.events())


@pytest.mark.parametrize("length", [301, 304])  # the stem pools in its kernel only if no step is left over
def test_whole_model(length):
    assert_matches_reference(
        scrambled_model(4).train(), torch.randn(5, 1, length), tolerance=1e-3, implementation="auto"
    )


def test_gives_second_derivatives():
    model, x, found = scrambled_model(4).train(), torch.randn(3, 1, 64, requires_grad=True), []
    for name in ("auto", "reference"):
        with ops.implementation(name):
            (slope,) = torch.autograd.grad(model(x).pow(2).sum(), x, create_graph=True)
        found += torch.autograd.grad(slope.pow(2).sum(), x)
    assert error(*found) < 1e-2


@pytest.mark.parametrize(
    ("sizes", "stride", "length"), [((3, 5, 7, 9), 2, 37), ((1, 11), 1, 20), ((5, 3), 3, 17), ((3, 9), 2, 3)]
)
def test_multiscale_conv(sizes, stride, length):
    with torch.profiler.profile() as profile:
        assert_matches_reference(
            Branches(32, sizes, stride), rows(3, 32, length), tolerance=5e-5, implementation="auto"
        )
    assert any(event.name == "_MultiscaleConv" for event in profile.events())


def test_gated_residual():
    with torch.profiler.profile() as profile:
        inputs = 2 * rows(3, 48, 21), torch.rand(3, 48), torch.randn(3, 48, 21)
        assert_matches_reference(Residual(), *inputs, tolerance=5e-5, implementation="auto")
    assert any(event.name == "_GatedResidualGelu" for event in profile.events())
