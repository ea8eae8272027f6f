"""Training of the weights that ship in the package."""
