"""The records of swept contacts: the broad phase's tiling, and the heaps of touching pairs."""
