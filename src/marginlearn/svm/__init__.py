"""Support vector machines."""

from marginlearn._base.errors import NotSeparableError
from marginlearn.svm._kernel.estimator import SVC, NuSVC
from marginlearn.svm._kernel.one_class import OneClassSVM
from marginlearn.svm._kernel.regressors import SVR, NuSVR
from marginlearn.svm._linear.estimator import LinearSVC
from marginlearn.svm._linear.regressor import LinearSVR

__all__ = [
    "SVC",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]
