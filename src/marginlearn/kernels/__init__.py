"""Kernel machines that learn the distance inside their kernel."""

from marginlearn.kernels._estimators import MetricKernelClassifier, MetricKernelRegressor

__all__ = ["MetricKernelClassifier", "MetricKernelRegressor"]
