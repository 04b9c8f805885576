"""Functions that several stages need, from operators that ONNX Runtime has in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._scatter import reciprocal
from marginlearn.model.exporting.graph import Value, where

KERNELS = ("linear", "poly", "rbf", "sigmoid")


def affine(rows: Value, coefficients: Floats, intercepts: Any) -> Value:
    """Apply a linear model, which has a row of coefficients for each output."""
    return rows @ np.atleast_2d(coefficients).T + np.asarray(intercepts, np.float64)


def softplus(values: Value) -> Value:
    return values.at_least(0) + (1 + (-abs(values)).exp()).log()


def expit(values: Value) -> Value:
    return (-softplus(-values)).exp()


def arcsinh(values: Value) -> Value:
    return values.op("Sign") * (abs(values) + (values * values + 1).sqrt()).log()


def unit_rows(rows: Value) -> Value:
    """Scale each row to unit length, and leave a row of zeros as it is."""
    norms = rows.reduce("SumSquare").sqrt()
    return rows / where(norms > 0, norms, 1)


def tally(columns: Value, weights: Value, width: int) -> Value:
    """Sum each row's weights into its ``width`` columns."""
    zeros = (0 * columns.columns(0, 1).astype(float)).widened(width)
    return zeros.op("ScatterElements", columns, weights, axis=1, reduction="add")


def interpolate(values: Value, knots: Sequence[Floats]) -> Value:
    """Apply `np.interp` to each column. Its knots are a row of places and a row of heights."""
    size = 2 ** max(each.shape[1] for each in knots).bit_length()
    padded = np.stack([np.pad(each, [(0, 0), (0, size - each.shape[1])], "edge") for each in knots])
    places, heights = (padded[:, row].ravel() for row in (0, 1))
    gaps, rises = np.diff(padded, append=padded[..., -1:]).transpose(1, 0, 2).reshape(2, -1)
    table, below = (
        values.graph.constant(places),
        values.graph.constant([size * np.arange(len(knots))]),
    )
    for step in size >> np.arange(1, size.bit_length()):
        below = where(values > (below + step).look_up(table), below + step, below)
    shares = ((values - below.look_up(table)) * below.look_up(reciprocal(gaps))).clip(0, 1)
    return below.look_up(heights) + shares * below.look_up(rises)


def squared_distances(rows: Value, points: Value) -> Value:
    """Measure all pairs by their products. Both sides should lie around the origin."""
    norms = points.op("ReduceSumSquare", [1], keepdims=0)
    products = rows.op("Gemm", points, norms, alpha=-2.0, transB=1)
    return (products + rows.reduce("SumSquare")).at_least(0)


def kernel_values(
    rows: Value, points: Floats, name: str, gamma: float, degree: int = 3, coef0: float = 0
) -> Value:
    """Compute one of `KERNELS` between each row and each point."""
    if name == "rbf":
        centre = points.mean(axis=0)
        squared = squared_distances(rows - centre, rows.graph.constant(points - centre))
        return (-gamma * squared).exp()
    if name == "linear":
        return rows @ points.T
    inner = affine(rows, gamma * points, coef0)
    return inner.op("Pow", float(degree)) if name == "poly" else inner.op("Tanh")
