"""The coordinator: the world, its tick and its reports."""
