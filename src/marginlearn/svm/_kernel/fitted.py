"""What a fitted kernel machine holds, in scikit-learn's attributes, and how it answers."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import check_finite
from marginlearn.compute._kernel_choice import KernelMixin
from marginlearn.compute._products import Items, as_items, count_rows
from marginlearn.neighbors._derived import derived_from
from marginlearn.svm._kernel.decision import (
    Answer,
    LinearPredictor,
    Predictor,
    linear_weights,
)

_MOST_SPARSE_CLASSES = 8


class FittedMachine(KernelMixin):
    n_features_in_: int
    support_: Ints
    n_support_: Ints
    support_vectors_: Any
    dual_coef_: Any
    intercept_: Floats
    _support_objects: Any  # what a callable kernel is given in place of the support vectors
    _centre: Floats | None  # taken off dense rows; None where rows are held sparse or given
    _gamma: float

    @property
    def coef_(self) -> Any:
        """The weights ``w``, in a row for each decision value. Only the linear kernel has it."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights, vectors = self._linear_weights() * self._sign, self.support_vectors_
        return type(vectors)(weights) if sparse.issparse(vectors) else weights

    @property
    def _sign(self) -> int:
        """The sign of the public coefficients and intercepts against the solver's."""
        return 1

    def _decide(self, X: Any, answer: Answer, may_screen: bool = False) -> Any:
        """Join the predictor's answers for blocks of rows.

        With ``may_screen`` they are winners, and only rows that float32 leaves in doubt need them.
        """
        predictor = self._predictor()
        given, X, centre = X, self._checked(X, reset=False, finite=False), self._centre
        intercepts = np.multiply(self.intercept_, self._sign, dtype=float)
        if intercepts.shape != (predictor.n_values,):
            raise self._altered()
        if self.kernel == "linear" and centre is not None:
            centre = np.zeros(len(centre))  # Its intercepts are those of rows as they come.

        def answer_block(answer: Answer, rows: Any) -> Any:
            queries = as_items(self.kernel, rows, centre)
            # A sum of all values shows a NaN or an infinity, and the norms are nearly one already.
            sums = rows if self.kernel == "precomputed" else queries.norms
            if not math.isfinite(np.einsum("i->", sums.reshape(-1))):
                check_finite(X, "X", given)
            return answer(predictor, queries, intercepts)

        exact = partial(answer_block, answer)
        if not (may_screen and predictor.screens(count_rows(X))):
            return predictor.in_blocks(exact, X, self._threads)
        found = predictor.in_blocks(partial(answer_block, Predictor.screen), X, self._threads)
        if len(doubtful := np.flatnonzero(found < 0)):
            found[doubtful] = predictor.in_blocks(exact, X[doubtful], self._threads)
        return found

    def _single_values(self, X: Any) -> Floats:
        """Return the solver's ``f(x)``, for a machine with only one."""
        return self._decide(X, lambda predictor, *given: predictor.values(*given)[:, 0])

    def _predictor(self) -> Predictor:
        if not hasattr(self, "support_"):
            check_is_fitted(self)
        return self._laid_out()

    @derived_from(
        "dual_coef_", "support_vectors_", "support_", "n_support_", "kernel", "degree", "coef0"
    )
    def _laid_out(self) -> Predictor:
        if not self._is_consistent():
            raise self._altered()
        n_classes, centre = len(self.n_support_), self._centre
        # A ``w`` for each pair of classes is quicker than the support vectors, among few classes.
        most = _MOST_SPARSE_CLASSES if centre is None else (len(self.support_) / 2 + 9) ** 0.5
        if self.kernel == "linear" and n_classes <= most:
            origin = None if centre is None else np.zeros(len(centre))
            return LinearPredictor(Items.vectors(self._linear_weights(), origin), n_classes)
        if self.kernel == "precomputed":
            vectors = Items.stored(np.empty((0, 0)), self.support_.astype(np.int64))
        else:
            rows = self._support_objects if callable(self.kernel) else self.support_vectors_
            vectors = as_items(self.kernel, rows, centre)
        kernel = self._kernel_with(self._gamma)
        return Predictor(kernel, vectors, self.n_support_, self._coefficients())

    def _is_consistent(self) -> bool:
        """Return whether the shapes of the fitted attributes agree.

        The compiled loops check no index, and attributes may have been edited or damaged.
        """
        counts, n_vectors = self.n_support_, len(self.support_)
        if self.dual_coef_.shape != (max(1, len(counts) - 1), n_vectors):
            return False
        if counts.sum() != n_vectors or counts.min() < 0:
            return False
        if callable(self.kernel):
            return count_rows(self._support_objects) == n_vectors
        if self.kernel == "precomputed":
            return bool(np.all((self.support_ >= 0) & (self.support_ < self.n_features_in_)))
        return self.support_vectors_.shape == (n_vectors, self.n_features_in_)

    def _coefficients(self) -> Floats:
        dual = self.dual_coef_.toarray() if sparse.issparse(self.dual_coef_) else self.dual_coef_
        return -dual if self._sign < 0 else dual

    def _linear_weights(self) -> Any:
        """Compute each class pair's ``w`` from the support vectors.

        Where there is a centre, the coefficients sum to zero, so subtracting it only saves digits.
        """
        vectors = self.support_vectors_
        if self._centre is not None:
            vectors = Items.vectors(vectors, self._centre).data
        return linear_weights(self._coefficients(), self.n_support_, vectors)

    def _altered(self) -> InputError:
        return InputError(
            f"The fitted attributes of this {type(self).__name__} were altered, and their shapes "
            "no longer agree; fit it again."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")
