"""Ways to choose the examples of a batch."""
