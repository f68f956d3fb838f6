"""Rate studies of contrastive divergence."""
