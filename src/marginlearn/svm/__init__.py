"""Support vector machines."""

from marginlearn._base.errors import NotSeparableError
from marginlearn.svm._kernel.estimator import SVC
from marginlearn.svm._linear.estimator import LinearSVC

__all__ = ["SVC", "LinearSVC", "NotSeparableError"]
