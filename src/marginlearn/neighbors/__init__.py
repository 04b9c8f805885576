"""Use any embedding: classify by the nearest rows."""

from marginlearn.neighbors._classifier import NeighborsClassifier

__all__ = ["NeighborsClassifier"]
