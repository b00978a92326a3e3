"""Batch norm, then GELU."""
