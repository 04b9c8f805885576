"""A linear adapter for embeddings that are already good, followed by the unit sphere.

With ``z = W(x − mean) / ‖W(x − mean)‖``, it minimises::

    loss(z) + adapter_penalty · ‖W − I‖²

The penalty keeps what the encoder knew of classes that training never saw. It needs no torch, and
whole-data L-BFGS has no learning rate to tune, which is why `auto` uses it and not a network.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from marginlearn._base.arrays import Floats, power_of_two_scale
from marginlearn._base.checks import check_some_pair, checked_training_rows, seeded
from marginlearn._base.errors import TooLittleDataError
from marginlearn._base.settings import check_choice, check_integer, check_positive
from marginlearn.compute._progress import progress
from marginlearn.compute._scatter import leading_axes, principal_axes, reciprocal
from marginlearn.compute._threads import Workers, even_blocks, start_workers
from marginlearn.constraints._checks import check_graded_pairs, check_triplets
from marginlearn.mahalanobis import _cosine_losses as losses
from marginlearn.mahalanobis._lbfgs import minimise, warn_of_failure
from marginlearn.mahalanobis._linear import checked_examples

_BLOCK_ROWS = 512
_TOLERANCE = 3e-3


class LinearAdapter(TransformerMixin, BaseEstimator):
    """A linear map onto the unit sphere: `Model`'s method "adapter".

    It stops at ``max_iter`` without a warning: stopping early is safe.

    ``adapter_loss`` is for classes; pairs and triplets have a ranking loss.
    With fewer ``n_components`` than features, the leading principal axes replace ``I``.
    """

    def __init__(
        self,
        adapter_penalty: float = 0.003,
        *,
        adapter_loss: str = "supcon",
        temperature: float = 0.1,
        n_components: int | None = None,
        max_iter: int = 25,
        random_state: int | None = None,
    ) -> None:
        self.adapter_penalty = adapter_penalty
        self.adapter_loss = adapter_loss
        self.temperature = temperature
        self.n_components = n_components
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        points, _, classes = checked_examples(self, X, y)
        check_some_pair(classes)
        check_choice("adapter_loss", self.adapter_loss, ["supcon", "nca"])
        is_nca = self.adapter_loss == "nca"
        return self._learn(points, lambda random: losses.of_classes(classes, is_nca, random))

    def fit_pairs(self, X: ArrayLike, pairs: ArrayLike, similar: ArrayLike) -> Self:
        points = checked_training_rows(self, X)
        rows, grades = check_graded_pairs(pairs, similar, len(points))
        return self._learn(points, lambda random: losses.of_pairs(rows, grades, random))

    def fit_triplets(self, X: ArrayLike, triplets: ArrayLike) -> Self:
        points = checked_training_rows(self, X)
        rows = check_triplets(triplets, len(points))
        return self._learn(points, lambda random: losses.of_triplets(rows, random))

    def transform(self, X: Floats) -> Floats:
        mapped = (X - self.mean_) * self.scale_ @ self.components_.T
        mapped *= reciprocal(np.sqrt(np.einsum("ij,ij->i", mapped, mapped)))[:, None]
        return mapped

    def _learn(
        self, points: Floats, make_loss: Callable[[np.random.RandomState], losses.Loss]
    ) -> Self:
        check_positive("adapter_penalty", self.adapter_penalty)
        check_positive("temperature", self.temperature)
        check_integer("max_iter", self.max_iter, 1)
        loss, width = make_loss(seeded(self.random_state)), points.shape[1]
        self.mean_ = points[loss.rows].mean(axis=0)
        rows = points[loss.rows] - self.mean_
        if not rows.any():
            raise TooLittleDataError("All rows are equal, so there is nothing to learn.")
        self.scale_ = power_of_two_scale(np.abs(rows).max())
        rows *= self.scale_
        with start_workers(None) as workers, progress("Adapter") as advance:
            axes = None
            if (self.n_components or width) < width:
                start = leading_axes(rows, self.n_components or width)
            elif len(rows) < width:  # Off the rows' span, the penalty alone holds W at I.
                axes = principal_axes(rows)[1]
                rows, start = rows @ axes, np.eye(axes.shape[1])
            else:
                start = np.eye(width)
            rows, start = rows.astype(np.float32), start.astype(np.float32)
            solution = minimise(
                lambda W: objective(
                    W, start, rows, loss, self.adapter_penalty, self.temperature, workers
                ),
                start,
                self.max_iter,
                _TOLERANCE,
                advance,
                # The loss is a logarithm of float32 sums, of cosines over the temperature.
                noise=2.0**-23 / min(1, self.temperature),
            )
            W = solution.L if axes is None else np.eye(width) + axes @ (solution.L - start) @ axes.T
        if solution.failed:
            warn_of_failure(type(self).__name__, stacklevel=3)
        self.components_, self._losses = W.astype(np.float32), np.array(solution.losses)
        return self


def objective(
    W: Floats,
    start: Floats,
    rows: Floats,
    loss: losses.Loss,
    penalty: float,
    temperature: float,
    workers: Workers,
) -> tuple[float, Floats]:
    """Return the value and its gradient by ``W``."""
    blocks = even_blocks(len(rows), _BLOCK_ROWS)
    points = np.concatenate(workers.map(lambda block: rows[block] @ W.T, blocks))
    shrink = reciprocal(np.sqrt(np.einsum("ij,ij->i", points, points)))[:, None]
    points *= shrink
    value, pulls = loss.value_and_gradient(points, temperature, workers)

    def back(block: slice) -> Floats:
        z, pull = points[block], pulls[block]
        along_sphere = pull - z * np.einsum("ij,ij->i", pull, z)[:, None]
        return (along_sphere * shrink[block]).T @ rows[block]

    drift = W - start
    gradient = sum(workers.map(back, blocks), start=2 * penalty * drift)
    return value + penalty * float(np.vdot(drift, drift)), gradient
