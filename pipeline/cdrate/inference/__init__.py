"""Estimating equations: their roots, whether one exists, and their limit laws."""
