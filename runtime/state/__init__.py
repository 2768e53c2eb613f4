"""The seam for kinds of state: the interface, and what a kind is given to save, restore and draw itself."""
