"""Watching a world: its timings, `top`, the web view, metrics and traces."""
