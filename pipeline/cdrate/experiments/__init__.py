"""What one cell computes, and the variables that it yields."""
