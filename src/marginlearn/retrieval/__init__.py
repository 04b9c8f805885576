"""Rank documents by their words and their embeddings together, and learn from clicks. Private."""
