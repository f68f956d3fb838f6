"""Compiled site updates, one file a family. `families/walking.py` is their plain twin."""
