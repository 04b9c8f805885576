"""Learn one weight for each feature, by the marginal likelihood of a Gaussian process.

    minimise  ½ log det K + ½ tr(Yᵀ K⁻¹ Y) / c,    K = Matérn(Z w) + (Z v)(Z v)ᵀ + λ W⁻¹

over the distance's weights w, those of a linear term v, the mix of Matérn kernels and the noise λ.
A log-weight is a sum of three terms: its feature's, its column's and a common one. The first two
have Gaussian priors, so a column's features stay together unless the data insist. Adam takes each
step on a batch of rows, half in neighbourhoods and half at random, so the cost does not grow with
their number.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import Workers
from marginlearn.kernels._cholesky import inverse_factor
from marginlearn.kernels._features import Features
from marginlearn.kernels._machine import Metric
from marginlearn.kernels._matern import Matern
from marginlearn.kernels._neighborhoods import neighborhoods

_BATCH_ROWS = 400
_CENTRES, _NEAR, _POOL_ROWS, _STEPS_PER_POOL = 25, 8, 30_000, 10
_RATE = 0.15
_FEATURE_PRECISION, _COLUMN_PRECISION = 4.0, 2.0
_LEAST_NOISE = 1e-4  # of the kernel's height, for float32 to factor it


@dataclass(frozen=True)
class Likelihood:
    """The objective. Its parameters are the logarithms for w, those for v, and the last three."""

    columns: Ints
    start: Floats  # each feature's log-weight where all parameters are zero

    @property
    def n_parameters(self) -> int:
        return 2 * (len(self.columns) + self.columns.max() + 2) + 3

    def metric(self, parameters: Floats) -> Metric:
        w, v = (
            np.exp(self.start + own + shared[self.columns] + common)
            for own, shared, common in self._terms(parameters)
        )
        rough, smooth, noise = np.exp(parameters[-3:]).tolist()
        return Metric(w, v, rough, smooth, noise + _LEAST_NOISE * (rough + smooth))

    def gradient(
        self, parameters: Floats, Z: Floats, Y: Floats, weights: Floats, share: float
    ) -> Floats:
        """Return the gradient, estimated from rows that are this ``share`` of all."""
        metric = self.metric(parameters)
        A, B = Z * metric.map.astype(Z.dtype), Z * np.asarray(metric.linear, Z.dtype)
        products, norms = A @ A.T, np.einsum("ij,ij->i", A, A)
        values, slopes = metric.kernel.of_products(products.copy(), norms, norms, True)
        K = values + B @ B.T
        K[np.diag_indices(len(K))] += metric.noise / weights
        # NumPy's products let other threads run, which SciPy's potri does not.
        root = inverse_factor(K.T)
        inverse = root.T @ root
        alpha = inverse @ Y
        # The derivative of the objective by K.
        Q = (inverse - alpha @ alpha.T / Y.shape[1]) * Z.dtype.type(0.5 / share)
        slopes *= Q
        np.fill_diagonal(slopes, 0)
        by_w = 2 * np.einsum("ij,ij->j", A, slopes @ A - slopes.sum(axis=1, keepdims=True) * A)
        by_v = 2 * np.einsum("ij,ij->j", B, Q @ B)
        by_rough = np.vdot(Q, Matern(metric.rough, 0).of_products(products, norms, norms)[0])
        by_mix = np.array([by_rough, np.vdot(Q, values) - by_rough])
        by_noise = Q.diagonal() @ (1 / weights)
        by_mix += by_noise * _LEAST_NOISE * np.array(metric.kernel)
        parts = []
        for by_weight, (own, shared, _) in zip([by_w, by_v], self._terms(parameters), strict=True):
            by_column = np.bincount(self.columns, by_weight, len(shared))
            priors = _FEATURE_PRECISION * own, _COLUMN_PRECISION * shared
            parts += [by_weight + priors[0], by_column + priors[1], [by_weight.sum()]]
        return np.concatenate([*parts, by_mix, [by_noise * np.exp(parameters[-1])]])

    def _terms(self, parameters: Floats) -> list[list[Floats]]:
        return [np.split(half, [len(self.columns), -1]) for half in np.split(parameters[:-3], 2)]


def learn_diagonal(
    features: Features,
    Z: Floats,
    Y: Floats,
    weights: Floats,
    n_steps: int,
    seed: int,
    workers: Workers,
) -> Metric:
    """Fit the parameters. At the start, two rows lie about 0.7 apart."""
    shares = np.where(features.are_bins, 0.5, 1.0)
    spread = np.sqrt(2 * Z[:: 1 + len(Z) // 5000].var(axis=0) @ shares**2) or 1
    objective = Likelihood(features.columns, np.log(0.7 * shares / spread))
    parameters, mean, square = np.zeros((3, objective.n_parameters))
    parameters[-3:] = np.log([0.5, 0.5, 0.15])
    random, size = np.random.default_rng(seed), min(len(Z), _BATCH_ROWS)
    for step in range(1, n_steps + 1):
        workers.check()
        if step % _STEPS_PER_POOL == 1:
            pool = random.permutation(len(Z))[:_POOL_ROWS]
            points = objective.metric(parameters).embed(Z[pool])
            centres = random.choice(len(pool), _STEPS_PER_POOL * _CENTRES)
            batches = np.split(pool[neighborhoods(points, centres, _NEAR)], _STEPS_PER_POOL)
        near = np.unique(batches.pop())
        others = np.setdiff1d(random.choice(len(Z), size, replace=False), near, assume_unique=True)
        rows = np.append(near, others)[:size]
        gradient: Floats = np.zeros_like(parameters)
        gradient[-1] = -np.sqrt(square[-1]) - 1  # If K cannot be factored, the noise must rise.
        with suppress(np.linalg.LinAlgError):
            gradient = objective.gradient(
                parameters, Z[rows], Y[rows], weights[rows], len(rows) / len(Z)
            )
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        direction = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-8)
        parameters -= _RATE * min(1, 2.1 - 2 * step / n_steps) * direction
    return objective.metric(parameters)
