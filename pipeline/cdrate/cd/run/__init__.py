"""One run of contrastive divergence: arrays in, arrays out."""
