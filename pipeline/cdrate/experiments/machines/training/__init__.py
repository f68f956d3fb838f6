"""Training studies of RBMs and DBMs."""
