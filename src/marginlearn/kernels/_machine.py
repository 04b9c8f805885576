"""Fit and apply a kernel machine under a learned metric.

Up to some thousands of rows it is solved exactly. Past that, a linear model is fitted to all rows,
and a tree splits the learned space into cells. Each cell has an expert: an exact machine for the
residuals of its own rows and of those just outside. So time and memory are linear in the rows, and
more rows give finer cells.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.kernels._cells import Cells
from marginlearn.kernels._matern import TILE, Matern
from marginlearn.kernels._ridge import solve_ridge

_OWN_SHARE = 0.625  # of an expert's rows, at most
_LINEAR_RIDGE = 10.0


@dataclass(frozen=True)
class Metric:
    map: Floats  # a weight for each feature, or a matrix with a row for each
    linear: Floats | None  # each feature's weight in an added linear kernel
    rough: float
    smooth: float
    noise: float

    @property
    def kernel(self) -> Matern:
        return Matern(self.rough, self.smooth)

    @property
    def whole_map(self) -> Floats:
        """The map under which distances are about those that the kernel and the linear term see."""
        if self.linear is None:
            return self.map
        return np.sqrt((2 * self.rough + 3 * self.smooth) * self.map**2 + self.linear**2)

    def embed(self, Z: Floats, is_whole: bool = False) -> Floats:
        own = (self.whole_map if is_whole else self.map).astype(Z.dtype)
        return Z * own if own.ndim == 1 else Z @ own


@dataclass(frozen=True)
class Expert:
    rows: Ints
    coefficients: Floats
    slopes: Floats  # of all that is linear in the features


@dataclass(frozen=True)
class Machine:
    """The fields of these three classes are stored in the model file."""

    metric: Metric
    cells: Cells
    experts: list[Expert]

    @classmethod
    def fit(
        cls,
        metric: Metric,
        Z: Floats,
        Y: Floats,
        weights: Floats,
        is_left_out: Bools,
        most_rows: int,
        workers: Workers,
    ) -> tuple[Self, Floats]:
        """Return the machine, and leave-one-out predictions for the chosen rows."""
        slopes: Floats = np.zeros((Z.shape[1], Y.shape[1]))
        trend: Floats = np.zeros(Y.shape)
        cells = Cells.whole(Z.shape[1])
        if len(Z) > most_rows:
            slopes, trend = _linear_ridge(Z, Y, weights, workers)
            most_rows = max(2, most_rows // 2)
            cells = Cells.fit(Z, metric.map, max(1, int(_OWN_SHARE * most_rows)))
        places = cells.project(Z)
        homes, left_out = cells.find(places), trend.copy()

        def fit_expert(cell: int) -> Expert:
            is_wanted = is_left_out & (homes == cell)
            rows = cells.nearest_rows(places, homes, cell, most_rows)
            rows = rows[np.argsort(is_wanted[rows], kind="stable")]  # The last cost least.
            n_wanted, own = int(np.count_nonzero(is_wanted[rows])), Z[rows]
            linear = None if metric.linear is None else own * metric.linear.astype(Z.dtype)
            residuals, noise = Y[rows] - trend[rows], metric.noise / weights[rows]
            alpha, found = solve_ridge(
                metric.kernel, metric.embed(own), linear, residuals, noise, n_wanted, workers
            )
            left_out[rows[len(rows) - n_wanted :]] += found
            if metric.linear is None:
                return Expert(rows, alpha, slopes)
            return Expert(rows, alpha, slopes + metric.linear[:, None] ** 2 * (own.T @ alpha))

        return cls(metric, cells, workers.map(fit_expert, range(len(cells)))), left_out

    def route(self, Z: Floats) -> list[tuple[int, Ints]]:
        """Return each expert's number with the rows that it answers for, if there are any."""
        homes = self.cells.find(self.cells.project(Z))
        order = np.argsort(homes, kind="stable")
        numbers, starts = np.unique(homes[order], return_index=True)
        return [*zip(numbers.tolist(), np.split(order, starts[1:]), strict=True)]

    def predict(self, expert: Expert, points: Floats, Z: Floats, workers: Workers) -> Floats:
        """Predict with one expert, whose rows are embedded as ``points``."""

        def predict_tile(rows: slice) -> Floats:
            queries, total = self.metric.embed(Z[rows]), Z[rows] @ expert.slopes
            for own in row_blocks(len(points), 4 * TILE if len(queries) > 8 else len(points)):
                total += self.metric.kernel.values(queries, points[own]) @ expert.coefficients[own]
            return total

        return np.concatenate(workers.map(predict_tile, row_blocks(len(Z), TILE)))


def _linear_ridge(Z: Floats, Y: Floats, weights: Floats, workers: Workers) -> tuple[Floats, Floats]:
    """Return the slopes of ridge regression, and its leave-one-out predictions."""
    blocks = row_blocks(len(Z), max(4096, len(Z) // 16))

    def moments(rows: slice) -> Floats:
        weighted = Z[rows].T * weights[rows].astype(Z.dtype)
        return np.hstack([weighted @ Z[rows], weighted @ Y[rows]], dtype=np.float64)

    gram, products = np.hsplit(np.sum(workers.map(moments, blocks), axis=0), [Z.shape[1]])
    values, vectors = eigh(gram)
    root = vectors / np.sqrt(values.clip(0) + _LINEAR_RIDGE + 1e-6 * values[-1])
    slopes = root @ (root.T @ products)

    def left_out(rows: slice) -> Floats:
        leverages = weights[rows] * np.square(Z[rows] @ root.astype(Z.dtype)).sum(axis=1)
        residuals = Y[rows] - Z[rows] @ slopes
        return Y[rows] - residuals / (1 - leverages.clip(max=0.99))[:, None]

    return slopes, np.concatenate(workers.map(left_out, row_blocks(len(Z), 4096)))
