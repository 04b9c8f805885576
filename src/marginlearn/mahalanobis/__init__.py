"""Learners of a linear map, under which Euclidean distance is a Mahalanobis distance."""

from marginlearn.mahalanobis._covariance import Covariance
from marginlearn.mahalanobis._lmnn.estimator import LMNN

__all__ = ["LMNN", "Covariance"]
