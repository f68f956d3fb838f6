"""Binary training data: by name, from a file, or generated."""
