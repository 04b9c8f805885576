"""Draw what was learned."""

from marginlearn.report._history import plot_history
from marginlearn.report._svm import plot_svm

__all__ = ["plot_history", "plot_svm"]
