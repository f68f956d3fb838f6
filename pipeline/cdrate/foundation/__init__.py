"""Errors, array types, random streams, compiling and provenance: what every layer needs."""
