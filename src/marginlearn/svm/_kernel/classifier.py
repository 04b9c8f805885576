"""What the kernel classifiers share: one class against one, votes and probabilities."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_weights, encode_classes
from marginlearn._base.errors import NotSeparableError, quoted
from marginlearn._base.settings import check_choice, check_flag
from marginlearn.compute._products import Items, stored_products
from marginlearn.compute._threads import start_workers
from marginlearn.svm._kernel import platt
from marginlearn.svm._kernel.decision import Predictor
from marginlearn.svm._kernel.dual import SMALLEST_MARGIN
from marginlearn.svm._kernel.machine import KernelMachine
from marginlearn.svm._kernel.problems import Outcomes, Problems, class_pairs
from marginlearn.svm._kernel.solving import solve
from marginlearn.svm._kernel.sums import class_scores
from marginlearn.svm._shared import (
    MarginClassifier,
    class_weights,
    weighted_classes,
)

# With more columns than this, the folds share the rows' inner products.
_WIDE = 100


class KernelClassifier(KernelMachine, MarginClassifier):
    probability: bool
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row of weight 3 counts as three; 0 leaves it out."""
        self._check_settings()
        X, y = self._checked_examples(X, y)
        weights = checked_weights(sample_weight, len(y))
        labels, codes = encode_classes(y)
        by_class = class_weights(self.class_weight, labels, codes, None)
        shares = self._shares(weights, by_class, codes)
        weighted, members = weighted_classes(labels, codes, shares)
        self._check_classes(labels[weighted], members, shares)
        folds = platt.folds(members) if self._wants_proba() else []
        items, outcomes = self._solve(
            X, problems := self._build_problems(members, shares), labels[weighted]
        )
        intercepts, squared_norms, gaps = self._read(problems, outcomes)
        self.classes_, self.class_weight_ = labels[weighted], by_class[weighted]
        self._keep(X, problems.rows, problems.starts, problems.coefficients, intercepts)
        self._set_margins(squared_norms, gaps)
        self.n_iter_, self._sigmoids = outcomes.n_steps.astype(np.int32), None
        if folds:
            scores = self._held_out_scores(X, items, folds, shares)
            self._sigmoids = platt.fit_sigmoids(
                scores[problems.rows], problems.starts, weights[problems.rows]
            )
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values. With two classes, a row has one, positive for the second.

        With more classes, ``decision_function_shape`` sets the columns.
        """
        if self.decision_function_shape == "ovo" and self._predictor().n_classes > 2:
            return self._problem_values(X)
        return self._decide(X, _scores)

    def predict(self, X: Any) -> Labels:
        """Return the class that wins against the most others."""
        break_ties = bool(self.break_ties)
        winners = self._decide(
            X, lambda predictor, *given: predictor.winners(*given, break_ties), may_screen=True
        )
        return self.classes_[winners]

    def _wants_proba(self) -> bool:
        # scikit-learn's own default is now this word, which comes along with its get_params().
        return bool(self.probability) and str(self.probability) != "deprecated"

    @available_if(_wants_proba)
    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities. Near a boundary they may favour another class."""
        scores = self._decide(X, _scores)
        if self._sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return platt.probabilities(self._sigmoids, scores)

    @available_if(_wants_proba)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @property
    def _sign(self) -> int:
        """The sign of the public decision values against the solver's.

        With two classes, scikit-learn turns every sign around so that the second is positive.
        """
        return -1 if len(self.classes_) == 2 else 1

    def _shares(self, weights: Floats, by_class: Floats, codes: Ints) -> Floats:
        """Return each row's weight in the fit."""
        return weights * by_class[codes]

    def _check_classes(self, classes: Labels, members: list[Ints], shares: Floats) -> None:
        """Refuse classes that the settings do not suit."""

    def _build_problems(self, members: list[Ints], shares: Floats) -> Problems:
        raise NotImplementedError

    def _read(self, problems: Problems, outcomes: Outcomes) -> tuple[Floats, Floats, Floats]:
        """Return each pair's intercept, ‖w‖² and duality gap."""
        raise NotImplementedError

    def _held_out_scores(
        self, X: Any, items: Items, folds: list[platt.Fold], shares: Floats
    ) -> Floats:
        """Score each row by a fit on the other folds, as ``CalibratedClassifierCV`` does."""
        scores = np.empty((len(items), 1 if len(self.classes_) == 2 else len(self.classes_)))
        settings, has_own_gamma = self._settings(), self.gamma == "scale" and not self._is_given
        with start_workers(self._threads) as workers:
            is_wide = items.has_coordinates and (not items.is_dense or X.shape[1] > _WIDE)
            if is_wide and 16 * len(items) ** 2 < settings.cache_bytes:
                items = stored_products(items, items, np.float64, workers)
            kernel = self._kernel_with(self._gamma)
            for members, test in folds:
                problems = self._build_problems(members, shares)
                kernel = self._kernel_for(X[problems.rows]) if has_own_gamma else kernel
                outcomes = solve(kernel, items, problems, settings, workers, lambda status: None)
                intercepts = self._read(problems, outcomes)[0]
                predictor = Predictor.of(kernel, items, problems)
                found = predictor.apply(_scores, items[test], intercepts, self._threads)
                scores[test] = found.reshape(len(test), -1)
        return scores

    def _infeasible(self, classes: Any, pair: Ints) -> Exception:
        return NotSeparableError(
            f"Classes {quoted(classes[pair[0]])} and {quoted(classes[pair[1]])} cannot "
            f"be separated with this kernel, by even {SMALLEST_MARGIN:g} of the data's radius; "
            "use a finite C, such as C=1."
        )

    def _problem_values(self, X: Any) -> Floats:
        values = self._decide(X, lambda predictor, *given: predictor.values(*given))
        return -values if self._sign < 0 else values

    def _problem_signs(self, codes: Ints) -> Floats:
        first, second = class_pairs(len(self.classes_)).T
        sides = [codes[:, None] == first, codes[:, None] == second]
        return np.select(sides, [self._sign, -self._sign], np.nan)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("decision_function_shape", self.decision_function_shape, ["ovr", "ovo"])
        check_flag("break_ties", self.break_ties)
        if str(self.probability) != "deprecated":
            check_flag("probability", self.probability)


def _scores(predictor: Predictor, queries: Items, intercepts: Floats) -> Floats:
    """Return a score for each class, or for two classes one value, positive for the second."""
    values = predictor.values(queries, intercepts)
    return (
        -values[:, 0]
        if predictor.n_classes == 2
        else class_scores(values, predictor.n_classes, True)
    )
