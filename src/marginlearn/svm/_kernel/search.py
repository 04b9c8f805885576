"""Score many settings of C and γ on one split, without computing any product twice."""

from collections.abc import Sequence

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items, choose_centre, stored_products
from marginlearn.compute._threads import Workers
from marginlearn.svm._kernel.decision import Predictor
from marginlearn.svm._kernel.estimator import SVC
from marginlearn.svm._kernel.problems import Problems
from marginlearn.svm._kernel.solving import Settings, solve
from marginlearn.svm._shared import class_weights, weighted_classes

# Ranking settings needs no exact optimum, and a hopeless one should not hold up the rest.
_TOL = 1e-2
_STEPS_PER_ROW = 50


class SplitScorer:
    """A scorer of C and γ on one training and validation split.

    It holds the inner products, which every γ shares. Each C starts from the solution for the one
    before.
    """

    def __init__(
        self, svc: SVC, X: Floats, codes: Ints, X_held: Floats, held_codes: Ints, workers: Workers
    ) -> None:
        self._svc, self._workers = svc, workers
        # Sorted, so that a pair of classes reads two runs of columns.
        order = np.argsort(codes, kind="stable")
        X, codes, labels = X[order], codes[order], np.arange(codes.max() + 1)
        self._shares = class_weights(svc.class_weight, labels, codes, None)[codes]
        self._classes, self._members = weighted_classes(labels, codes, self._shares)
        centre = choose_centre(str(svc.kernel), X)
        rows, held = Items.vectors(X, centre), Items.vectors(X_held, centre)
        is_single = Kernel().suits_float32(max(rows.norms.max(), held.norms.max()))
        dtype = np.float32 if is_single else np.float64
        self._rows, self._held = (
            stored_products(each, rows, dtype, workers) for each in (rows, held)
        )
        self._held_codes = held_codes

    def hits(self, gamma: float, Cs: Sequence[float]) -> Bools:
        """Return, for each of a rising series of C, whether each validation row is right."""
        svc, n_rows = self._svc, len(self._rows)
        kernel = Kernel(str(svc.kernel), gamma, svc.degree, svc.coef0)
        settings = Settings(_TOL, _STEPS_PER_ROW * n_rows, svc.cache_size * 2**20)
        problems, found = Problems.between(self._members, self._shares, reward=1), []
        for C in Cs:
            with_costs = problems._replace(costs=C * problems.costs)
            outcomes = solve(
                kernel, self._rows, with_costs, settings, self._workers, lambda _: None
            )
            intercepts = outcomes.intercepts[:, 0].copy()
            winners = Predictor.of(kernel, self._rows, with_costs).apply(
                lambda predictor, *given: predictor.winners(*given, True),
                self._held,
                intercepts,
                self._workers.n_threads,
            )
            found.append(self._classes[winners] == self._held_codes)
        return np.array(found)
