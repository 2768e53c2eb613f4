"""Passes that write loops into numba's untyped IR: reductions, filters and samples, and loops over mixed tuples."""
