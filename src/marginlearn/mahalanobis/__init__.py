"""Learners of a linear map, under which Euclidean distance is a Mahalanobis distance."""

from marginlearn.mahalanobis._covariance import Covariance
from marginlearn.mahalanobis._general import PairMetric, TripletMetric
from marginlearn.mahalanobis._itml import ITML
from marginlearn.mahalanobis._kernel import KernelMetric
from marginlearn.mahalanobis._lfda import LFDA
from marginlearn.mahalanobis._lmnn.energy import EnergyClassifier
from marginlearn.mahalanobis._lmnn.estimator import LMNN
from marginlearn.mahalanobis._lmnn.multi_metric import MultiMetricLMNN
from marginlearn.mahalanobis._lsml import LSML
from marginlearn.mahalanobis._mlkr import MLKR
from marginlearn.mahalanobis._mmc import MMC
from marginlearn.mahalanobis._nca import NCA
from marginlearn.mahalanobis._rca import RCA
from marginlearn.mahalanobis._scml import SCML
from marginlearn.mahalanobis._sdml import SDML

__all__ = [
    "ITML",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "RCA",
    "SCML",
    "SDML",
    "Covariance",
    "EnergyClassifier",
    "KernelMetric",
    "MultiMetricLMNN",
    "PairMetric",
    "TripletMetric",
]
