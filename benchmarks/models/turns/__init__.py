"""Models whose entities take turns."""
