"""Fitting a family to the user's own observations."""
