"""Queries in compiled code: their values, their loops, and what filters or samples them."""
