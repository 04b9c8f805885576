"""Samplers, which choose the examples of a batch."""
