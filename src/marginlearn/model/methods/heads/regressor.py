"""What the heads that predict a number share."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from marginlearn._base.arrays import Floats
from marginlearn.evaluation._scores import regression_scores, value_of
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.protocol import Head, Split

_LEAST_GAIN = 0.003  # of the loss. A smaller one is not worth a further fit.
_FITS_PER_SETTING = 4


class Regressor(Head):
    """A head whose predictions are a plain array of numbers.

    Its estimator learns the standardised target, so that its settings suit any unit.
    """

    # For each setting that is searched: its first value, the factor of a step, and the most steps
    # either way. One that ends in "_factor" is relative to the vectors' scale; see `build`.
    searched: ClassVar[Mapping[str, tuple[float, float, int]]] = {}
    searched_rows: ClassVar[int] = 20_000

    def search_cost(self, shape: Shape) -> float:
        one_fit = self.method.cost(shape.at_most(self.searched_rows))
        return _FITS_PER_SETTING * len(self.searched) * one_fit

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        """Step one setting at a time, for as long as that lowers the validation loss."""
        names = [name for name in self.searched if name.removesuffix("_factor") not in settings]
        if not names:
            return {}
        firsts, factors, limits = np.array([self.searched[name] for name in names]).T

        def values(steps: tuple[int, ...]) -> dict[str, Any]:
            return dict(zip(names, (firsts * factors**steps).tolist(), strict=True))

        loss = cache(lambda steps: self._loss({**settings, **values(steps)}, splits))
        best, moves = (0,) * len(names), np.eye(len(names), dtype=int)
        for move in [sign * each for each in [*moves, *moves] for sign in (1, -1)]:
            while (abs(best + move) <= limits).all():
                if not loss(tuple(best + move)) < (1 - _LEAST_GAIN) * loss(best):
                    break
                best = tuple(best + move)
        return values(best)

    def fit(self, estimator: Any, X: Any, y: Floats) -> Any:
        return estimator.fit(X, (y - y.mean()) / (y.std() or 1))

    def predictor(self, estimator: Any, X: Any, y: Floats) -> Callable[[Any], Floats]:
        mean, deviation = y.mean(), y.std()
        return lambda rows: mean + deviation * estimator.predict(rows)

    def _loss(self, settings: Mapping[str, Any], splits: list[Split]) -> float:
        found = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The chosen one is fitted again.
            for split in splits:
                rows = np.random.default_rng(0).permutation(len(split.y))[: self.searched_rows]
                X, y = split.X[rows], split.y[rows]
                fitted = self.fit(self.build(settings, X), X, y)
                found.append(self.predictor(fitted, X, y)(split.X_query))
        truth = np.concatenate([split.y_query for split in splits])
        scores = regression_scores(np.concatenate(found), truth)
        return value_of(scores[splits[0].aim or "rmse"], len(truth))
