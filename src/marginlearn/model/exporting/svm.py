"""The head "svm", from the fitted attributes in LIBSVM's layout."""

from itertools import pairwise
from typing import Any

import numpy as np

from marginlearn.model.exporting.functions import KERNELS, affine, expit, kernel_values, softplus
from marginlearn.model.exporting.graph import Value, hstack, where
from marginlearn.model.exporting.prediction import Prediction
from marginlearn.model.exporting.refusals import head_refusal


def classes(rows: Value, svc: Any) -> Prediction:
    values, n_classes = _against_each(rows, svc), len(svc.classes_)
    scores = 2 * values.reduce("Min", 2)
    answers = _votes(values, n_classes, bool(svc.break_ties)).argmax()
    shares = _platt(values, svc) if svc.probability else expit(scores)
    return Prediction.of(svc.classes_, scores, answers, shares.take_along(answers))


def numbers(rows: Value, svr: Any) -> Value:
    if not len(svr.support_):  # Every row lies within the tube.
        return affine(rows, np.zeros(svr.n_features_in_), svr.intercept_)
    return affine(_kernel(rows, svr), svr.dual_coef_, svr.intercept_)


def _kernel(rows: Value, machine: Any) -> Value:
    if machine.kernel not in KERNELS:
        raise head_refusal("The head 'svm' with a kernel of your own", "kernel 'rbf'")
    vectors = machine.support_vectors_
    if machine.kernel == "linear" and machine._centre is not None:
        vectors = vectors - machine._centre  # The coefficients sum to zero, so it saves digits.
    return kernel_values(
        rows, vectors, machine.kernel, machine._gamma, machine.degree, machine.coef0
    )


def _against_each(rows: Value, svc: Any) -> Value:
    """Return each class's decision value against each other, as (rows, classes, classes − 1)."""
    kernel, n_classes = _kernel(rows, svc), len(svc.classes_)
    spans = pairwise([0, *svc.n_support_.cumsum().tolist()])
    sums = hstack([kernel.columns(a, b) @ svc.dual_coef_[:, a:b].T for a, b in spans])
    own, rival = _class_pairs(n_classes)
    intercepts = np.zeros((n_classes, n_classes))
    intercepts[np.triu_indices(n_classes, 1)] = svc.intercept_
    # A pair's value is the sum over both classes' support vectors.
    values = sums.take(own * (n_classes - 1) + rival - (rival > own))
    values += sums.take(rival * (n_classes - 1) + own - (own > rival))
    values += (intercepts + intercepts.T)[own, rival]
    # It is positive for the first class, but where there are only two, for the second.
    return values * np.where((own < rival) == (n_classes > 2), 1.0, -1.0)


def _class_pairs(n_classes: int) -> Any:
    """Return a row for each class: the class itself, repeated, and its rivals."""
    return np.reshape(np.nonzero(1 - np.eye(n_classes)), (2, n_classes, -1))


def _votes(values: Value, n_classes: int, break_ties: bool) -> Value:
    own, rival = _class_pairs(n_classes)
    at_zero = ((own < rival) == break_ties).astype(float)
    votes = where(values.equals(0), at_zero, (values > 0).astype(float)).reduce("Sum", 2)
    if not break_ties:
        return votes
    sums = values.reduce("Sum", 2)
    return votes + sums / (3 * (abs(sums) + 1))


def _platt(values: Value, svc: Any) -> Value:
    slopes, offsets = svc._sigmoids.T
    if len(svc.classes_) == 2:
        odds = values.reduce("Sum", 2).columns(1, 2) * slopes + offsets
        odds = hstack([-odds, odds])
    else:
        odds = _votes(values, len(svc.classes_), True) * slopes + offsets
    return (-softplus(-odds)).softmax()
