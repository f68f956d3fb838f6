"""Batches of cells on Dask. It knows experiments by their interface alone."""
