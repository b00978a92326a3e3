import copy
import io

import pytest
import torch
from torch import nn

from bearing_edge.nn import KANLinear, KanMSConv, MSConv
from bench.models import scramble
from tests.ops.checks import error


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return scramble(KANLinear(4, 3, bias=True))


def test_an_output_is_the_sum_of_its_edges(layer):
    x = 2 * torch.randn(5, 7, 4)
    assert error(layer.edges(x).sum(-1) + layer.bias, layer(x)) < 1e-5


@pytest.mark.parametrize(("spread", "grid_size"), [(0.3, None), (3.0, 40)])
def test_a_grid_update_covers_the_inputs_and_keeps_the_function(layer, spread, grid_size):
    x = 0.2 + spread * (2 * torch.rand(500, 4) - 1)
    before = layer(x)
    layer.update_grid(x, grid_size)
    assert (layer.grid.low, layer.grid.high) == pytest.approx((0.2 - spread, 0.2 + spread), abs=0.03 * spread)
    assert layer.grid.size == (grid_size or 5)
    assert error(layer(x), before) < 0.01


def test_a_grid_update_lets_a_layer_learn_outside_its_first_grid():
    torch.manual_seed(0)
    x, losses = torch.linspace(3, 9, 200)[:, None], []
    for update in (False, True):
        layer = KANLinear(1, 1)
        if update:
            layer.update_grid(x, 10)
        optimiser = torch.optim.Adam(layer.parameters(), 0.05)
        for _ in range(100):
            optimiser.zero_grad()
            (loss := (layer(x) - torch.sin(2 * x)).square().mean()).backward()
            optimiser.step()
        losses.append(loss.item())
    assert losses[1] < losses[0] / 20


def test_a_state_dict_carries_the_grid_both_ways(layer):
    x, first = 3 * torch.randn(50, 4), copy.deepcopy(layer)
    layer.update_grid(x, 9)
    fresh = KANLinear(4, 3, bias=True)
    for source in (layer, first):
        fresh.load_state_dict(source.state_dict())
        assert torch.equal(fresh(x), source(x))


@pytest.mark.parametrize("x", [torch.ones(9, 4), torch.full((9, 4), torch.nan), torch.randn(9, 3), torch.ones(0, 4)])
def test_inputs_that_give_no_grid_change_nothing(layer, x):
    with pytest.raises(ValueError, match=r"expected|must"):
        layer.update_grid(x)
    assert (layer.grid.low, layer.grid.high) == (-1, 1)


@pytest.mark.parametrize("x", [None, torch.zeros(3, 4)])
def test_the_regulariser_of_equal_edges_and_of_none(layer, x):
    """B-splines sum to 1, and silu(0) is 0."""
    nn.init.constant_(layer.spline_weight, -0.5), nn.init.ones_(layer.spline_scale)
    assert layer.regularisation_loss(x, entropy=0).item() == pytest.approx(12 * 0.5)
    assert layer.regularisation_loss(x, l1=0).item() == pytest.approx(torch.tensor(12.0).log().item())
    nn.init.zeros_(layer.spline_weight)
    (loss := layer.regularisation_loss(x)).backward()
    assert (loss.item(), layer.spline_weight.grad.isfinite().all()) == (0, True)


def test_the_plot_leads_with_the_edge_that_varies_most(layer):
    pytest.importorskip("matplotlib")
    with torch.no_grad():
        layer.base_weight[2, 1] = 50
    figure = layer.plot(most=5)
    assert (len(figure.axes), figure.axes[0].get_title()) == (5, "input 1 to output 2")
    points, values = figure.axes[0].lines[0].get_data()
    assert (points[-1], values[-1]) == pytest.approx((1, layer.edges(torch.ones(4))[2, 1].item()))


def own_model():
    model = nn.Sequential(
        MSConv(3, 16, (3, 5)), nn.AdaptiveAvgPool1d(1), nn.Flatten(), KANLinear(16, 5, spline_order=4)
    )
    model[-1].update_grid(torch.randn(30, 16), 7)
    return model


MODELS = [own_model, lambda: KanMSConv(4, 3, standardise=True), lambda: KanMSConv(4, 3, msconv=False, se=False)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("make", [own_model, *(pytest.param(make, marks=pytest.mark.slow) for make in MODELS[1:])])
def test_torchscript(make):
    model, x = make(), torch.randn(4, 3, 70)
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    for training in (True, False):
        assert error(scripted.train(training)(x), model.train(training)(x)) < 1e-3


@pytest.mark.parametrize("make", [own_model, pytest.param(MODELS[1], marks=pytest.mark.slow)])
def test_torch_export_with_any_batch(make):
    model, x = make().eval(), torch.randn(5, 3, 70)
    exported = torch.export.export(model, (x[:2].clone(),), dynamic_shapes=({0: torch.export.Dim("batch")},))
    assert error(exported.module()(x), model(x)) < 1e-5
