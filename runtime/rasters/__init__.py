"""Rasters as a kind of state."""
