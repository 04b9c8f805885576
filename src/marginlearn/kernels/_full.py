"""Learn a full metric from the fitted function's gradients.

Fit kernel ridge regression under the map L, set L Lᵀ to the square root of the average outer
product of its gradients, and repeat. This is the recursive feature machine of Radhakrishnan,
Beaglehole, Pandit and Belkin.
"""

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.kernels._features import Features
from marginlearn.kernels._machine import Metric
from marginlearn.kernels._matern import TILE, Matern
from marginlearn.kernels._neighborhoods import neighborhoods
from marginlearn.kernels._ridge import solve_ridge

_KERNEL, _NOISE = Matern(1.0, 0.0), 0.05
_GRADIENTS = 6000  # Rows are sampled, if there are many outputs.
_MOST_DIRECTIONS, _MOST_OUTPUTS = 256, 32
_NEGLIGIBLE = 1e-3  # of the distance's variance
_CENTRES, _NEAR = 16, 50
# The weight of the smooth kernel, the factor on distances, and the noise.
_SETTINGS = [(0, 1, 0.02), (0, 1, 0.2), (0, 1, 1.0), (1, 1, 0.02), (1, 2, 0.01), (1, 4, 0.01)]


def few_outputs(Y: Floats) -> Floats:
    """Mix many outputs into a few, which show a metric well enough how the rows differ."""
    if Y.shape[1] <= _MOST_OUTPUTS:
        return Y
    mixtures = np.random.default_rng(0).standard_normal((Y.shape[1], _MOST_OUTPUTS), np.float32)
    return Y @ np.linalg.qr(mixtures)[0]


def learn_map(
    features: Features, Z: Floats, Y: Floats, weights: Floats, n_iterations: int, workers: Workers
) -> Floats:
    """Return L, with a row for each feature. Two rows typically lie 0.5 apart under it."""
    shares = np.where(features.are_bins, 0.8, 1).astype(Z.dtype)
    Z = Z * shares
    # Directions in which the rows do not differ would make the decompositions slow for nothing.
    basis = (
        _principal_axes(Z) if Z.shape[1] > _MOST_DIRECTIONS else np.eye(Z.shape[1], dtype=Z.dtype)
    )
    Z = Z @ basis
    L = _scaled(np.eye(Z.shape[1], dtype=Z.dtype), Z)
    for _ in range(n_iterations):
        points = Z @ L
        alpha = solve_ridge(_KERNEL, points, None, Y, _NOISE / weights, 0, workers).coefficients
        outer = gradient_outer_product(_KERNEL, points, alpha.astype(Z.dtype), workers)
        values, vectors = np.linalg.eigh(L @ outer @ L.T)
        if not values[-1] > 0:
            break
        L = _scaled(vectors[:, ::-1] * (values[::-1].clip(0) / values[-1]) ** 0.25, Z)
    return (shares[:, None] * basis @ L).astype(np.float64)


def tuned_metric(L: Floats, Z: Floats, Y: Floats, weights: Floats, workers: Workers) -> Metric:
    """Choose the kernel and the noise by leave-one-out, around the first of these rows."""
    points = Z @ L.astype(Z.dtype)
    rows = np.arange(len(points))
    if len(rows) > _CENTRES * _NEAR:
        rows = np.unique(neighborhoods(points, rows[:_CENTRES], _NEAR))
    points, Y, weights = points[rows], Y[rows], weights[rows]

    def error(setting: tuple[int, int, float]) -> float:
        smooth, factor, noise = setting
        kernel = Matern(1 - smooth, smooth)
        found = solve_ridge(kernel, points * factor, None, Y, noise / weights, len(Y), workers)
        return float(weights @ np.square(found.left_out - Y).sum(axis=1))

    smooth, factor, noise = _SETTINGS[np.argmin(workers.map(error, _SETTINGS))]
    return Metric(L * factor, None, 1.0 - smooth, float(smooth), noise)


def gradient_outer_product(
    kernel: Matern, points: Floats, alpha: Floats, workers: Workers
) -> Floats:
    """Sum ∇f ∇fᵀ over the first points and all outputs, where f(x) = Σ αⱼ k(x, pointⱼ)."""
    n_rows = min(len(points), max(TILE, _GRADIENTS // alpha.shape[1]))

    def outer(rows: slice) -> Floats:
        slopes, total = kernel.values_and_slopes(points[rows], points)[1], 0
        for own in alpha.T:
            pulls = slopes * own
            gradients = pulls @ points - pulls.sum(axis=1, keepdims=True) * points[rows]
            total += gradients.T @ gradients
        return np.asarray(total)

    return np.sum(workers.map(outer, row_blocks(n_rows, TILE)), axis=0)


def _principal_axes(Z: Floats) -> Floats:
    """Span most of the rows' variance, by two steps of subspace iteration."""
    random = np.random.default_rng(0)
    basis = Z.T @ random.standard_normal((len(Z), min(len(Z), _MOST_DIRECTIONS)), Z.dtype)
    return np.linalg.qr(Z.T @ (Z @ np.linalg.qr(basis)[0]))[0]


def _scaled(L: Floats, Z: Floats) -> Floats:
    """Drop the directions that hardly count, and bring the median distance to 0.5."""
    points = Z[:500] @ L
    variances = points.var(axis=0)
    order = np.argsort(-variances, kind="stable")
    kept = order[
        : 1 + np.searchsorted(variances[order].cumsum(), (1 - _NEGLIGIBLE) * variances.sum())
    ]
    distances = np.concatenate(
        [np.linalg.norm(points - np.roll(points, n, 0), axis=1) for n in range(1, 9)]
    )
    distances = distances[distances > 1e-4 * distances.max()]
    return L[:, kept] / L.dtype.type(2 * np.median(distances) if len(distances) else 1)
