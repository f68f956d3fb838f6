"""Studies of SPD's own rate."""
