"""Users' code: loading it, hashing it, sending it to workers and calling it in isolation."""
