"""Restricted and deep Boltzmann machines at scale, and their training by SGD, SPD and AdaSPD."""
