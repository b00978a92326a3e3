"""The backends that run a bundle. None needs torch."""
