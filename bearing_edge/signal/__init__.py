"""Resampling, windows, units and the physics of bearings."""
