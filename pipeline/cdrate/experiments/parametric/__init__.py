"""What the kinds that estimate theta from datasets of a family share."""
