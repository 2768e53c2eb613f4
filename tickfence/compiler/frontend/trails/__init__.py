"""Checks that follow the *trails* of a lowered system: what each of its blocks reads, writes and calls, in order."""
