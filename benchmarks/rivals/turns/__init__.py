"""Rivals for the models that take turns."""
