import math
from itertools import combinations

import pytest
import torch
from torch import nn

from bearing_edge import ops
from bearing_edge.nn import KanHyperMP
from bench.models import scrambled_hypermp, varied_windows
from tests.ops.checks import DEVICE, DTYPES, assert_matches_reference, error


def oracle(x, edges, order):
    """Inclusion and exclusion over the subsets of each edge's other members."""
    total = torch.zeros_like(x)
    for members in ([u for u in edge if u >= 0] for edge in edges.tolist()):
        size = len(members)
        alpha = sum((-1) ** i * math.comb(size, i) * (size - i) ** order for i in range(size + 1))
        for v in members:
            for count in range(size):
                for subset in combinations([u for u in members if u != v], count):
                    total[v] += (
                        size / alpha * (-1) ** (size - 1 - count) * (x[v] + x[list(subset)].sum(0)) ** (order - 1)
                    )
    return total


def mixed_edges(nodes, order):
    """One of every size, and none that holds the last node."""
    rows = [torch.randperm(nodes - 1)[:size].tolist() + [-1] * (order - size) for size in range(1, order + 1)]
    return torch.tensor(rows)


class Aggregate(nn.Module):
    def __init__(self, edges, order, **options):
        super().__init__()
        self.edges, self.order, self.options = edges, order, options

    def forward(self, x):
        return ops.aggregate(x, self.edges.to(x.device), self.order, **self.options)


def test_the_papers_worked_example():
    x1, x2, x3 = x = torch.randn(3, 5, dtype=torch.float64)
    edges = torch.tensor([[0, 1, -1], [0, 1, 2]])
    expected = 2 / 3 * x1 * x2 + x2**2 / 3 + x2 * x3
    assert error(ops.aggregate(x, edges, 3)[0], expected) < 1e-14
    assert error(ops.aggregate(x, edges, 3, mean=True)[0], expected / 2) < 1e-14
    assert error(ops.aggregate(x, edges, 3, hadamard=False)[0], x2 + (x2 + x3) / 2) < 1e-14


@pytest.mark.parametrize("order", range(2, 10))
def test_the_reference_is_the_oracle(order):
    x, edges = torch.randn(11, 4, dtype=torch.float64), mixed_edges(11, order)
    assert error(ops.aggregate(x, edges, order), oracle(x, edges, order)) < 1e-9


@pytest.mark.parametrize("order", [2, 3, 4, *(pytest.param(order, marks=pytest.mark.slow) for order in range(5, 10))])
def test_the_kernel(order):
    pytest.importorskip("triton")
    edges = mixed_edges(order + 1, order)
    edges = edges if order < 6 else edges[[1, -1]]  # the interpreter is slow
    assert_matches_reference(Aggregate(edges, order), torch.randn(order + 1, 5, device=DEVICE), tolerance=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_kernel_on_wide_strided_features_and_edges_smaller_than_the_order(dtype):
    pytest.importorskip("triton")
    x = torch.rand(131, 4, device=DEVICE).to(dtype).t()
    assert_matches_reference(Aggregate(torch.tensor([[0, 1], [2, 1]]), 4, mean=True), x)


@pytest.mark.parametrize("edges", [[[0, 3]], [[0, 0]], [[-1, 1]], [[0, -2]], [[0, 1, 2]]])
def test_bad_edges_are_refused(edges):
    with pytest.raises(ValueError, match="edge"):
        ops.aggregate(torch.ones(3, 2), torch.tensor(edges), 2)


def test_neighbours_are_found_block_by_block(monkeypatch):
    monkeypatch.setattr("bearing_edge.ops.hypergraph._DISTANCES_AT_ONCE", 700)
    nodes = torch.randn(100, 6, dtype=torch.float64)
    assert torch.equal(ops.knn_hypergraph(nodes, 4), torch.cdist(nodes, nodes).argsort(1)[:, :4])


def test_only_the_frozen_bank_answers_each_window_alone():
    windows = torch.from_numpy(varied_windows(12, 256))[:, None]
    frozen, whole = scrambled_hypermp(), KanHyperMP(4, 256, layers=2)
    assert error(frozen(windows)[:4], frozen(windows[:4])) < 1e-5 < 1e-3 < error(whole(windows)[:4], whole(windows[:4]))
    assert frozen(windows[:0]).shape == (0, 4)
    assert KanHyperMP(4, 1024).nodes(torch.randn(1, 1, 1024)).shape == (1, 896)


def test_the_frozen_edge_is_the_papers_aggregation():
    model, window = scrambled_hypermp().double(), torch.from_numpy(varied_windows(1, 256)).double()[:, None]
    nodes = torch.cat([model.nodes(window), model.bank])
    assert error(model.features(window), model.graph_features(nodes, ops.knn_hypergraph(nodes, 3)[:1])[:1]) < 1e-12


def test_training_leaves_out_the_windows_that_overlap():
    windows, places = torch.from_numpy(varied_windows(6, 64))[:, None], torch.tensor([0, 63, 64, 500, 900, 2**32])
    model, without = KanHyperMP(2, 64), KanHyperMP(2, 64)
    without.load_state_dict(model.state_dict())
    model.freeze_bank(windows, places)
    without.freeze_bank(windows[2:])
    assert (
        error(model(windows[:1], places[:1]), without(windows[:1]))
        < 1e-6
        < error(model(windows[:1]), without(windows[:1]))
    )
