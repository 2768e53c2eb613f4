"""Models on maps."""
