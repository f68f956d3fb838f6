"""Restricted and deep Boltzmann machines, their optimisers, and the two kinds of study of them."""
