"""The head "svm": a kernel support vector machine, with C and γ searched."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import resolve_gamma
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.evaluation._sampling import some_of_each_class
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head, Split
from marginlearn.model.methods.method import Method
from marginlearn.svm import SVC
from marginlearn.svm._kernel.search import SplitScorer

# The search holds the products of all pairs of this many rows: 256 MB.
_SEARCHED_ROWS = 8000
_COSTS = (0.3, 3.0, 30.0, 300.0)
_FARTHEST_DOUBLING = 8
_IDLE_DOUBLINGS = 2


def _cost(shape: Shape) -> float:
    steps = 15 + 600 * shape.error / shape.n_classes  # Rows that overlap become support vectors.
    return 2e-11 * shape.n**2 * (shape.d + steps) + 1e-5 * shape.n_classes**2


class SvmHead(Head):
    method = Method(SVC, cost=_cost)
    reads_sparse = True

    def search_cost(self, shape: Shape) -> float:
        n = min(shape.n, _SEARCHED_ROWS)
        steps = 3e-8 + 1.8e-6 * shape.error / shape.n_classes
        return n * n * (2e-11 * shape.d + steps) + 2e-4 * shape.n_classes**2

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        """Double γ, and then halve it, for as long as that helps. Ties go to the smoother model."""
        svc = self.method.build(settings)
        is_gamma_open = "gamma" not in settings and svc.kernel != "linear"
        if callable(svc.kernel) or np.inf == svc.C or ("C" in settings and not is_gamma_open):
            return {}
        svc._check_settings()
        Cs = [svc.C] if "C" in settings else _COSTS
        hits: dict[tuple[int, float], float] = {}

        def best() -> tuple[int, float]:
            return max(sorted(hits), key=hits.__getitem__)

        with start_workers(None) as workers, progress("Trying C and γ") as advance:
            scorers = []
            for split in splits:
                rows = some_of_each_class(split.y, _SEARCHED_ROWS)
                X, queries = split.X[rows], (split.X_query, split.y_query)
                scorer = SplitScorer(svc, X, split.y[rows], *queries, workers)
                scorers.append((scorer, resolve_gamma(svc.gamma, X), split.query_weights(svc)))

            def score(doublings: int) -> None:
                found = sum(
                    (scorer.hits(gamma * 2.0**doublings, Cs) * weights).sum(axis=1)
                    for scorer, gamma, weights in scorers
                )
                hits.update(zip([(doublings, C) for C in Cs], np.ravel(found), strict=True))
                advance(f"{len(hits)} settings")

            score(0)
            for step in [1, -1] if is_gamma_open else []:
                for doublings in range(step, step * _FARTHEST_DOUBLING, step):
                    if abs(doublings - best()[0]) > _IDLE_DOUBLINGS:
                        break
                    score(doublings)
        doublings, C = best()
        return {"C": C} | ({"gamma_factor": 2.0**doublings} if is_gamma_open else {})

    def build(self, settings: Mapping[str, Any], X: Floats) -> Any:
        # γ is relative to the spread of the vectors, which each fit of a metric changes.
        if "gamma_factor" in settings:
            settings = {**settings, "gamma": settings["gamma_factor"] * resolve_gamma("scale", X)}
        return self.method.build(settings)

    def predictor(self, estimator: Any, X: Floats, y: Ints) -> Callable[[Any], Prediction]:
        def predict(rows: Floats) -> Prediction:
            answers, scores = estimator.predict(rows), 2 * _least_margins(estimator, rows)
            own = np.arange(rows.shape[0]), np.searchsorted(estimator.classes_, answers)
            shares = estimator.predict_proba(rows) if estimator.probability else expit(scores)
            return Prediction.of(estimator.classes_, scores, answers, shares[own])

        return predict

    def values_per_row(self, n_classes: int) -> int:
        return n_classes**2 // 2

    def is_sound(self, estimator: Any, n_classes: int) -> bool:
        shapes = estimator.n_support_.shape, estimator.intercept_.shape
        return shapes == ((n_classes,), (n_classes * (n_classes - 1) // 2,))


def _least_margins(svc: SVC, rows: Floats) -> Floats:
    """Return each class's decision value against the class that it does worst against."""
    n_classes, start = len(svc.classes_), 0
    values = svc._problem_values(rows) * (-1 if n_classes == 2 else 1)
    least = np.full((rows.shape[0], n_classes), np.inf)
    for first in range(n_classes - 1):
        own = values[:, start : (start := start + n_classes - 1 - first)]
        least[:, first] = np.minimum(least[:, first], own.min(axis=1))
        np.minimum(least[:, first + 1 :], -own, out=least[:, first + 1 :])
    return least
