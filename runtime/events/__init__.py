"""Events as a kind of state."""
