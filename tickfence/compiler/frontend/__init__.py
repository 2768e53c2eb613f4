"""Teach numba about entities, vectors and `ctx`, and have it turn a system into LLVM IR."""
