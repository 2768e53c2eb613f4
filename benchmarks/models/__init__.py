"""The models that only the benchmarks need, written with the public API alone."""
