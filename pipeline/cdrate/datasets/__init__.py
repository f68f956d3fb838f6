"""Data that cdrate does not simulate: users' files, and public data sets."""
