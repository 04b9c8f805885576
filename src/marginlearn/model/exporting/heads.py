"""Each head's ``predictor``, in a graph: a `Prediction` of classes, a number, or tags' scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import option, quoted
from marginlearn.model._spaces import Spaces, total_variance
from marginlearn.model.exporting import metric_kernel, svm
from marginlearn.model.exporting.functions import affine, kernel_values, tally
from marginlearn.model.exporting.graph import Value, hstack, total, where
from marginlearn.model.exporting.neighbors import nearest, vote
from marginlearn.model.exporting.prediction import Prediction
from marginlearn.model.exporting.refusals import head_refusal
from marginlearn.model.methods.heads.blend import _VOTE_WIDTH, _VOTERS
from marginlearn.model.methods.heads.taggers import _MIDDLE, _NEVER, _STEEPNESS
from marginlearn.model.state.pipeline import Pipeline


def head_prediction(vectors: Value, embeddings: Value, pipeline: Pipeline) -> Any:
    """Return what ``pipeline.head_prediction`` does."""
    predictor = pipeline.predictor
    assert predictor is not None
    if (predict := _HEADS[predictor.predicts].get(predictor.head)) is None:
        raise head_refusal(f"The head {quoted(predictor.head)}", option("method", "auto"))
    queries = {"embeddings": embeddings, "both": (vectors, embeddings)}.get(
        predictor.reads, vectors
    )
    X, y = pipeline.read_by(predictor.reads), pipeline.gallery.targets
    return predict(queries, predictor.estimator, X, y)


def _linear(rows: Value, estimator: Any) -> Value:
    return affine(rows, estimator.coef_, estimator.intercept_)


def _logistic_shares(rows: Value, estimator: Any) -> Value:
    scores = _linear(rows, estimator)
    return (hstack([0 * scores, scores]) if len(estimator.coef_) == 1 else scores).softmax()


def _logistic(rows: Value, estimator: Any, X: Floats, y: Ints) -> Prediction:
    return Prediction.of_shares(estimator.classes_, _logistic_shares(rows, estimator))


def _linear_svm(rows: Value, estimator: Any, X: Floats, y: Ints) -> Prediction:
    values = _linear(rows, estimator)
    scores = hstack([-values, values]) if len(estimator.classes_) == 2 else 2 * values
    return Prediction.of(
        estimator.classes_, scores, scores.argmax(), scores.softmax().reduce("Max")
    )


def _blend(queries: tuple[Value, Value], estimator: Any, X: Spaces, y: Ints) -> Prediction:
    classes, shares = estimator.classes_, [_logistic_shares(queries[0], estimator)]
    for rows, points in zip(queries, X[: 1 + (X.embeddings is not X.vectors)], strict=False):
        distances, found, _ = nearest(rows, points, _VOTERS)
        weights = (distances * distances / (-_VOTE_WIDTH * total_variance(points))).softmax()
        shares.append(tally(found.look_up(classes.searchsorted(y)), weights, len(classes)))
    return Prediction.of_shares(classes, total(shares) / len(shares))


def _clusters(rows: Value, estimator: Any, X: Floats, y: Ints) -> Prediction:
    far, found, _ = nearest(rows, estimator.cluster_centers_, estimator.n_centers)
    near, sigma = far.columns(0, 1), estimator.sigma_
    excess = where(far > near, (far - near) / sigma * ((far + near) / sigma), 0)
    classes, weights = found.look_up(estimator.cluster_classes_), (excess / -2).softmax()
    return Prediction.of_shares(
        estimator.classes_, tally(classes, weights, len(estimator.classes_))
    )


def _metric_kernel(rows: Value, estimator: Any, X: Floats, y: Ints) -> Prediction:
    return Prediction.of_shares(estimator.classes_, metric_kernel.class_shares(rows, estimator, X))


def _neighbors_mean(rows: Value, estimator: Any, X: Floats, y: Floats) -> Value:
    found = nearest(rows, X, estimator.n_neighbors, estimator.metric)
    return found.rows.look_up(y).reduce("Sum") / found.k


def _in_units(predict: Callable[[Value, Any], Value]) -> Callable[..., Value]:
    """Wrap a head whose estimator has learned the standardised target."""
    return lambda rows, estimator, X, y: y.mean() + y.std() * predict(rows, estimator)


def _neighbors_tags(rows: Value, estimator: Any, X: Floats, y: Any) -> Value:
    found, marks = nearest(rows, X, estimator.n_neighbors), y.toarray().astype(bool)
    shares = found.rows.look_up(marks).astype(float).op("ReduceSum", [1], keepdims=0) / found.k
    return _STEEPNESS * (shares - _MIDDLE)


def _kernel_ridge(rows: Value, estimator: Any, X: Floats, y: Any) -> Value:
    kernel = kernel_values(rows, X[estimator.support_], "rbf", estimator.gamma_)
    return _STEEPNESS * (kernel @ estimator.dual_coef_ + np.ravel(estimator.intercept_) - _MIDDLE)


# Each takes the queries, the estimator, and what that reads of the gallery: X and y.
_HEADS: dict[str, dict[str, Callable[[Any, Any, Any, Any], Any]]] = {
    "classes": {
        "knn": vote,
        "clusters": _clusters,
        "svm": lambda rows, estimator, X, y: svm.classes(rows, estimator),
        "linear-svm": _linear_svm,
        "logistic": _logistic,
        "blend": _blend,
        "metric-kernel": _metric_kernel,
    },
    "numbers": {
        "knn": _neighbors_mean,
        "svm": _in_units(svm.numbers),
        "linear-svm": _in_units(_linear),
        "ridge": _in_units(_linear),
        "metric-kernel": lambda rows, estimator, X, y: metric_kernel.numbers(rows, estimator, X),
    },
    "tags": {
        "knn": _neighbors_tags,
        "logistic": lambda rows, estimator, X, y: _linear(rows, estimator).clip(-_NEVER, _NEVER),
        "kernel-ridge": _kernel_ridge,
    },
}
