"""Contrastive divergence: its methods, optimizers and schedules, its simulation, and its theory."""
