"""Queries in debug mode."""
