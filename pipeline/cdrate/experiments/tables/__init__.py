"""Results that were made elsewhere, and come as a table."""
