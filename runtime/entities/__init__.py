"""Entities as the coordinator holds them: populations, their registry, input checks and cell sizes."""
