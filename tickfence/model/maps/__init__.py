"""The types of what a map has beside numbers: names and shapes."""
