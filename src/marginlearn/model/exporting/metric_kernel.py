"""The head "metric-kernel": its features, its machines with their cells, and their blend."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.kernels._blend import _LEAST_SHARE, _SOFTNESS
from marginlearn.kernels._cells import Cells
from marginlearn.kernels._estimators import _LOGIT_SCALE
from marginlearn.kernels._features import _CLIP, Features
from marginlearn.kernels._machine import Expert, Machine, Metric
from marginlearn.kernels._matern import SQUARED_EPSILON
from marginlearn.model.exporting.functions import interpolate, softplus, squared_distances
from marginlearn.model.exporting.graph import Value, hstack, total
from marginlearn.model.exporting.trees import forest_scores

_FAR = 1e6  # standard deviations, to which a feature is clipped


def expanded(rows: Value, features: Features) -> Value:
    """Return what ``features.transform`` does."""
    n_numbers, count = features.n_numbers, len(features.sources)
    given = rows.take(features.sources)
    scaled, parts = (given - features.starts) * (1 / features.widths), []
    if n_numbers:
        z = scaled.columns(0, n_numbers).clip(-_FAR, _FAR)
        parts.append(z / (1 + z * z / _CLIP**2).sqrt())
    if count > n_numbers:
        limits = (0, 1) if n_numbers + features.n_binary else (-_FAR, _FAR)
        parts.append(scaled.columns(n_numbers, count).clip(*limits))
    if n_numbers:
        parts.append(interpolate(given.columns(0, n_numbers), features.knots))
    return hstack(parts) - features.means


def class_shares(rows: Value, estimator: Any, X: Floats) -> Value:
    """Return the classifier's ``predict_proba``. ``X`` holds the rows that it was fitted on."""
    members, link = _kernel_members(rows, estimator, X), estimator._link
    n_kernels, is_binary = len(members), len(estimator.classes_) == 2
    if estimator._forest is not None:
        members.append(forest_scores(rows, estimator._forest) / _LOGIT_SCALE)
    if is_binary:
        members = [hstack([-each, each]) for each in members]
    for number, scores in enumerate(members[:n_kernels]):
        shares = (scores * estimator._spread + estimator._means).at_least(-1)
        logs = (softplus(shares / _SOFTNESS) * _SOFTNESS + _LEAST_SHARE).log()
        members[number] = (1 - link) * scores + link / 2 * logs
    return (_blended(members, estimator._weights / (1 + is_binary)) + estimator._offsets).softmax()


def numbers(rows: Value, estimator: Any, X: Floats) -> Value:
    """Return the regressor's ``predict``."""
    members, target = _kernel_members(rows, estimator, X), estimator._target
    if estimator._forest is not None:
        members.append(forest_scores(rows, estimator._forest))
    members = [each * target["spread"] + target["mean"] for each in members]
    if estimator._log_range is not None:
        members = [each.clip(*estimator._log_range).exp() for each in members]
    return _blended(members, estimator._weights) * target["factor"] / target["unit"]


def _blended(members: list[Value], weights: Floats) -> Value:
    return total([each * weight for each, weight in zip(members, weights, strict=True)])


def _kernel_members(rows: Value, estimator: Any, X: Floats) -> list[Value]:
    """Return the scores of the diagonal metric's machine, and the mean of the full metrics'."""
    # The file holds the stored rows' features once. A runtime embeds them when it loads it.
    stored = rows.graph.constant(estimator._features.transform(X))
    Z, members = expanded(rows, estimator._features), dict[int, list[Value]]()
    for member, machine in zip(estimator._members, estimator._machines, strict=True):
        members.setdefault(member, []).append(_machine_scores(Z, stored, machine))
    return [total(scores) / len(scores) for scores in members.values()]


def _machine_scores(Z: Value, stored: Value, machine: Machine) -> Value:
    metric, map = machine.metric, Z.graph.constant(machine.metric.map)
    queries, points = (each * map if metric.map.ndim == 1 else each @ map for each in (Z, stored))
    if len(machine.experts) == 1:
        return _expert_scores(Z, queries, points, metric, machine.experts[0])
    homes, order, parts = _homes(Z, machine.cells), [], []
    for cell, expert in enumerate(machine.experts):
        order.append(own := homes.equals(np.array(cell)).flat().op("NonZero").op("Squeeze", [0]))
        parts.append(_expert_scores(own.look_up(Z), own.look_up(queries), points, metric, expert))
    rows, scores = (first.op("Concat", *rest, axis=0) for first, *rest in (order, parts))
    return scores.op("ScatterND", rows.with_axis(), scores)


def _expert_scores(
    Z: Value, queries: Value, points: Value, metric: Metric, expert: Expert
) -> Value:
    r = (squared_distances(queries, points.op("Gather", expert.rows)) + SQUARED_EPSILON).sqrt()
    scaled = -(3**0.5) * r
    kernel = metric.rough * (-r).exp() + metric.smooth * (1 - scaled) * scaled.exp()
    return Z @ expert.slopes + kernel @ expert.coefficients


def _homes(Z: Value, cells: Cells) -> Value:
    """Return each row's cell."""
    sides = (Z @ cells.axes @ cells.normals.T > cells.offsets).astype(np.int64)
    nodes = sides.columns(0, 1) + np.array(1)
    for _ in range(len(cells).bit_length() - 2):
        nodes = nodes + nodes + np.array(1) + sides.take_along(nodes)
    return nodes - np.array(len(cells.offsets))
