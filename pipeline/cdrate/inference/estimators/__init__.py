"""The estimators that need no Markov chain."""
