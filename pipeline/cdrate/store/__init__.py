"""The Zarr store: the only code that writes it. It knows layouts, and nothing of what they mean."""
