"""Decide what a column holds, and parse it."""
