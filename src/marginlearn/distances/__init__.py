"""Fixed distances. Each gives the matrix of all pairs, and works as a classifier's ``metric``."""

from marginlearn.distances._axioms import check_metric
from marginlearn.distances._histograms import earth_mover, kl_divergence
from marginlearn.distances._sequences import edit
from marginlearn.distances._vectors import cosine, mahalanobis, minkowski

__all__ = [
    "check_metric",
    "cosine",
    "earth_mover",
    "edit",
    "kl_divergence",
    "mahalanobis",
    "minkowski",
]
