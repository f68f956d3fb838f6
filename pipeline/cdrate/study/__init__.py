"""Study files: reading and validating them, and building their experiments."""
