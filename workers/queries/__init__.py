"""Queries: kernels that fill a `Site` with rows, each with the `Description` that its callers are driven from."""
