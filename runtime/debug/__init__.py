"""`debug=True`: systems run as plain Python, on the storage, queries, draws, merges and fence of compiled ones."""

from .compiler import DebugCompiler
from .pool import DebugPool

__all__ = ["DebugCompiler", "DebugPool"]
