"""The operations on geometry, and routes."""
