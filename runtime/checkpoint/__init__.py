"""Save a world to a file, and restore it."""
