"""The B-spline KAN layer."""
