"""What a world on a map has: texts, geometry, routes, and the files that they come from."""
