"""Optimisers over a flat vector. They know gradients, and no model."""
