"""The coordinator's part of swept contacts."""
