"""Use any embedding: classify by the nearest rows or clusters, and verify pairs."""

from marginlearn.neighbors._classifier import NeighborsClassifier
from marginlearn.neighbors._clusters import NearestClusterClassifier
from marginlearn.neighbors._verifier import Verifier

__all__ = ["NearestClusterClassifier", "NeighborsClassifier", "Verifier"]
