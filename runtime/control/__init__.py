"""Acting on a running world from another process."""
