"""Draw what was learned."""

from marginlearn.report._svm import plot_svm

__all__ = ["plot_svm"]
