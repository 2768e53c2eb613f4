"""Queries that Python asks in batches, and watches that compare one batch with the last."""
