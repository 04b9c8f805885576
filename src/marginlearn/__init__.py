"""Learn what "similar" means from labelled data, then classify with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marginlearn import constraints, deep, distances, evaluation, report
    from marginlearn.kernels import MetricKernelClassifier, MetricKernelRegressor
    from marginlearn.linking import Linker
    from marginlearn.mahalanobis import (
        ITML,
        LFDA,
        LMNN,
        LSML,
        MLKR,
        MMC,
        NCA,
        RCA,
        SCML,
        SDML,
        Covariance,
        EnergyClassifier,
        KernelMetric,
        MultiMetricLMNN,
        PairMetric,
        TripletMetric,
    )
    from marginlearn.model import Model
    from marginlearn.neighbors import (
        Index,
        NearestClusterClassifier,
        NeighborsClassifier,
        NeighborsRegressor,
        Verifier,
    )
    from marginlearn.svm import (
        SVC,
        SVR,
        LinearSVC,
        LinearSVR,
        NotSeparableError,
        NuSVC,
        NuSVR,
        OneClassSVM,
    )

__version__ = "0.1.0"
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
    "SVC",
    "SVR",
    "Covariance",
    "EnergyClassifier",
    "Index",
    "KernelMetric",
    "LinearSVC",
    "LinearSVR",
    "Linker",
    "MetricKernelClassifier",
    "MetricKernelRegressor",
    "Model",
    "MultiMetricLMNN",
    "NearestClusterClassifier",
    "NeighborsClassifier",
    "NeighborsRegressor",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PairMetric",
    "TripletMetric",
    "Verifier",
    "constraints",
    "deep",
    "distances",
    "evaluation",
    "report",
]

# Importing scikit-learn and Numba takes a second, which `marginlearn --help` should not pay.
_PACKAGE_OF = {
    "Covariance": "mahalanobis",
    "EnergyClassifier": "mahalanobis",
    "ITML": "mahalanobis",
    "KernelMetric": "mahalanobis",
    "LFDA": "mahalanobis",
    "LMNN": "mahalanobis",
    "LSML": "mahalanobis",
    "MLKR": "mahalanobis",
    "MMC": "mahalanobis",
    "MultiMetricLMNN": "mahalanobis",
    "NCA": "mahalanobis",
    "PairMetric": "mahalanobis",
    "RCA": "mahalanobis",
    "SCML": "mahalanobis",
    "SDML": "mahalanobis",
    "TripletMetric": "mahalanobis",
    "MetricKernelClassifier": "kernels",
    "MetricKernelRegressor": "kernels",
    "Linker": "linking",
    "Model": "model",
    "Index": "neighbors",
    "NearestClusterClassifier": "neighbors",
    "NeighborsClassifier": "neighbors",
    "NeighborsRegressor": "neighbors",
    "Verifier": "neighbors",
    "LinearSVC": "svm",
    "LinearSVR": "svm",
    "NotSeparableError": "svm",
    "NuSVC": "svm",
    "NuSVR": "svm",
    "OneClassSVM": "svm",
    "SVC": "svm",
    "SVR": "svm",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_OF:
        return getattr(import_module(f"{__name__}.{_PACKAGE_OF[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
