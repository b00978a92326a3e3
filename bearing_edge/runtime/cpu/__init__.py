"""The fused CPU kernels, written with Numba."""
