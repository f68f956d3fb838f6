"""The ways to draw independent data from a discrete model with too many states for a table."""
