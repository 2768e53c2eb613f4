"""The parallel part of swept contacts: sweeping bodies, and testing pairs."""
