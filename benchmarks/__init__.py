"""Tickfence timed beside its rivals. Run `python -m benchmarks --help` from the repository root."""
