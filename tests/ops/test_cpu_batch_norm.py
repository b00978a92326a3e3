import pytest
import torch

from bearing_edge import ops
from tests.models import scrambled_model
from tests.ops.checks import assert_matches_reference, error
from tests.ops.test_triton_kernels import Norm


def rows(batch, channels, length):
    return torch.randn(batch, length, channels).transpose(1, 2)


@pytest.mark.parametrize("gelu", [True, False])
@pytest.mark.parametrize(("offset", "tolerance"), [(0, 5e-5), (1000, 1e-3)])
def test_matches_the_reference(gelu, offset, tolerance):
    with torch.profiler.profile() as profile:
        assert_matches_reference(
            Norm(48, gelu), 3 * rows(3, 48, 211) + offset, tolerance=tolerance, implementation="auto"
        )
    assert any(event.name == "_BatchNormGelu" for event in profile.events())


def test_whole_model():
    assert_matches_reference(scrambled_model(4).train(), torch.randn(5, 1, 301), tolerance=1e-3, implementation="auto")


def test_gives_second_derivatives():
    x, found = rows(2, 16, 9).requires_grad_(), []
    for name in ("auto", "reference"):
        with ops.implementation(name):
            (slope,) = torch.autograd.grad(Norm(16, True)(x).pow(3).sum(), x, create_graph=True)
        found += torch.autograd.grad(slope.pow(2).sum(), x)
    assert error(*found) < 1e-4
