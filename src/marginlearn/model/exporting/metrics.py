"""From the encoder's vectors to embeddings."""

from typing import Any

from marginlearn._base.errors import option, quoted
from marginlearn.deep import DeepMetric
from marginlearn.kernels._metric import RecursiveFeatureMachine
from marginlearn.mahalanobis import KernelMetric
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.mahalanobis._linear import LinearMetric
from marginlearn.model.exporting.functions import KERNELS, affine, kernel_values, unit_rows
from marginlearn.model.exporting.graph import Value
from marginlearn.model.exporting.metric_kernel import expanded
from marginlearn.model.exporting.refusals import metric_refusal

_NETWORKS = ("mlp", "tanh", "adapter")


def embedded(vectors: Value, metric: Any, name: str) -> Value:
    """Return what ``metric.transform`` does. ``name`` is the metric's, for a refusal."""
    if metric is None:
        return vectors
    if isinstance(metric, LinearMetric):
        return vectors @ metric.components_.T
    if isinstance(metric, LinearAdapter):
        return unit_rows((vectors - metric.mean_) * metric.scale_ @ metric.components_.T)
    if isinstance(metric, RecursiveFeatureMachine):
        return expanded(vectors, metric._features) @ metric.components_.T
    if isinstance(metric, KernelMetric):
        return _through_kernel(vectors, metric)
    if isinstance(metric, DeepMetric):
        return _through_network(vectors, metric)
    raise metric_refusal(f"The metric {quoted(name)}", option("method", "none"))


def _through_kernel(vectors: Value, metric: Any) -> Value:
    if metric.kernel not in KERNELS:
        raise metric_refusal("The metric 'kernel-lmnn' with a kernel of your own", "kernel 'rbf'")
    rows, landmarks = vectors * metric._unit, metric._landmarks * metric._unit
    if metric._centre is not None:
        rows, landmarks = rows - metric._centre, landmarks - metric._centre
    values = kernel_values(
        rows, landmarks, metric.kernel, metric._gamma, metric.degree, metric.coef0
    )
    return (values - metric._means) @ (metric._axes @ metric.learner_.components_.T)


def _through_network(rows: Value, metric: Any) -> Value:
    if metric.network not in _NETWORKS:
        raise metric_refusal("A network of your own", "network 'mlp', 'tanh' or 'adapter'")
    for layer in metric.network_.modules():
        rows = _through_layer(rows, layer)
    return rows


def _through_layer(rows: Value, layer: Any) -> Value:
    """Apply a layer, which is known by its class's name since only `deep` imports torch."""
    own = {name: each.double().numpy(force=True) for name, each in layer.state_dict().items()}
    match type(layer).__name__:
        case "Sequential" | "Flatten" | "_Cast":
            return rows
        case "_Scale":
            return (rows - own["centre"]) / own["unit"]
        case "Linear" | "Adapter":
            return affine(rows, own["weight"], own.get("bias", 0))
        case "BatchNorm1d":
            scales = own.get("weight", 1) / (own["running_var"] + layer.eps) ** 0.5
            return (rows - own["running_mean"]) * scales + own.get("bias", 0)
        case "ReLU":
            return rows.at_least(0)
        case "Tanh":
            return rows.op("Tanh")
        case "_Sphere":
            return unit_rows(rows)
        case other:
            raise metric_refusal(f"The layer {quoted(other)}", "network 'mlp'")
