"""Turn items into vectors."""
