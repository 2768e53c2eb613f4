"""Columns of entities in 64-slot clusters, and the arena that they live in."""
