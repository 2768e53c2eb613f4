"""Queries: kernels that fill a `Site` with rows, and in `catalog` the description of each."""
