"""Restricted and deep Boltzmann machines: sampling, statistics and likelihoods."""
