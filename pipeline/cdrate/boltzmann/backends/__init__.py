"""The arithmetic under the machines: where arrays live, and how they are multiplied."""
