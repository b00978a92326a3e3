"""A bundle's network as an ONNX model."""

import json
from collections.abc import Mapping

import onnx

from bearing_edge.architecture import FEATURES
from bearing_edge.bundle import Bundle
from bearing_edge.bundle.folding_hypermp import FoldedHyperMP
from bearing_edge.export import hypermp, kanmsconv
from bearing_edge.export.graph import OUTPUTS, Graph


def _write_features(graph: Graph, bundle: Bundle) -> str:
    if isinstance(bundle.network, FoldedHyperMP):
        return hypermp.write_features(graph, bundle.network)
    return kanmsconv.write_features(graph, bundle.network)


def onnx_model(
    bundle: Bundle, precision: str = "fp32", int8_ranges: Mapping[str, float] | None = None
) -> onnx.ModelProto:
    """Unchecked. `int8_ranges` gives each layer that is to be INT8 the largest input that it represents."""
    graph = Graph(precision, int8_ranges or {})
    features = _write_features(graph, bundle)
    logits = graph.head(features, bundle.network.head)
    model = graph.model(
        bundle.in_channels,
        bundle.window,
        {OUTPUTS[0]: (logits, [len(bundle.labels)]), OUTPUTS[1]: (features, [FEATURES])},
    )
    notes = {
        name: json.dumps(getattr(bundle, name))
        for name in ("labels", "healthy_labels", "sample_rate", "unit", "channels")
    }
    onnx.helper.set_model_props(model, {**notes, "precision": precision})
    return model


def layer_inputs_model(bundle: Bundle) -> onnx.ModelProto:
    """An FP32 model whose outputs are the inputs of the layers that could be INT8, under those layers' names."""
    graph = Graph("fp32", {})
    _write_features(graph, bundle)
    return graph.model(
        bundle.in_channels, bundle.window, {layer: (value, None) for layer, value in graph.quantisable.items()}
    )
