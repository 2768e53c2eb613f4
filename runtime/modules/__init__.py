"""The modules submitted to a world, and the parameters and totals that they declare."""
