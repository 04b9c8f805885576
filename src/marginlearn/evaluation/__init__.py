"""Score any embedding."""

from marginlearn.evaluation._retrieval import retrieval_scores

__all__ = ["retrieval_scores"]
