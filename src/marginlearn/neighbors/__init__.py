"""Use any embedding: search it, predict by the nearest rows or clusters, verify and cluster."""

from marginlearn.neighbors._classifier import NeighborsClassifier
from marginlearn.neighbors._clusters import NearestClusterClassifier
from marginlearn.neighbors._index import Index
from marginlearn.neighbors._regressor import NeighborsRegressor
from marginlearn.neighbors._verifier import Verifier

__all__ = [
    "Index",
    "NearestClusterClassifier",
    "NeighborsClassifier",
    "NeighborsRegressor",
    "Verifier",
]
