"""Users' data, from files and from memory."""
