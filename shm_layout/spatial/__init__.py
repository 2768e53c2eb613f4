"""The spatial index: the sparse grid and the per-cell R-Tree."""
