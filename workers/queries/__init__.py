"""Spatial queries, as kernels that fill a `Site` with rows."""
