"""KAN-HyperMP's aggregation over a hypergraph."""
