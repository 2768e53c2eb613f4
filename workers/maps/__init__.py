"""Kernels that ask about polygons and lines, and that find routes."""
