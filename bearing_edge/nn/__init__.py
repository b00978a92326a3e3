"""Layers and models, as ordinary torch modules."""

from bearing_edge.nn.hypermp import KanHyperMP
from bearing_edge.nn.kan import KANLinear
from bearing_edge.nn.kanmsconv import KanMSConv
from bearing_edge.nn.msconv import MSConv

__all__ = ["KANLinear", "KanHyperMP", "KanMSConv", "MSConv"]
