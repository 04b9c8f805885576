"""What the linear and kernel SVMs share: rows' weights, and the margins of labelled rows."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length
from sklearn.utils.class_weight import compute_class_weight

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, quoted
from marginlearn._base.inputs import checked_labels
from marginlearn._base.scoring import ClassifierMixin
from marginlearn._base.settings import check_choice, check_several_classes


class MarginClassifier(ClassifierMixin, BaseEstimator):
    """A classifier made of two-class *problems*, each with a decision function ``f``."""

    classes_: Labels
    margin_: Any
    duality_gap_: Any

    def functional_margin(self, X: Any, y: ArrayLike) -> Floats:
        """Return ``y f(x)`` for each row, with y = ±1: positive on the right side.

        With more than two classes there is a column for each entry of ``margin_``. It is NaN
        for a row whose class has no part in that problem.
        """
        values, labels = self._problem_values(X), checked_labels(y, "y")
        check_consistent_length(values, labels)
        position = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in position]:
            raise InputError(
                f"Class {quoted(unknown[0])} was not in the training labels; drop its rows."
            )
        margins = values * self._problem_signs(
            np.array([position[each] for each in labels.tolist()])
        )
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def geometric_margin(self, X: Any, y: ArrayLike) -> Floats:
        """Return ``y f(x) / ‖w‖``: each row's signed distance from the boundary."""
        return self.functional_margin(X, y) * self.margin_

    def _problem_values(self, X: Any) -> Floats:
        """Return ``f(x)``, of shape (n_rows, n_problems)."""
        raise NotImplementedError

    def _problem_signs(self, codes: Ints) -> Floats:
        raise NotImplementedError

    def _set_margins(self, squared_norms: ArrayLike, duality_gaps: ArrayLike) -> None:
        with np.errstate(divide="ignore"):
            margins, gaps = np.maximum(squared_norms, 0) ** -0.5, np.asarray(duality_gaps)
        if len(margins) == 1:
            self.margin_, self.duality_gap_ = float(margins[0]), float(gaps[0])
        else:
            self.margin_, self.duality_gap_ = margins, gaps


def class_weights(class_weight: Any, labels: Labels, codes: Ints, weights: Floats | None) -> Floats:
    """Compute each class's weight from ``class_weight``.

    ``weights``, if given, count toward the size of a class when it is balanced.
    """
    if class_weight is None:
        return np.ones(len(labels))
    if not isinstance(class_weight, dict):
        check_choice("class_weight", class_weight, ["balanced"])
        sizes = np.bincount(codes, weights, len(labels))
        mean_size = sizes.sum() / max(1, np.count_nonzero(sizes))
        return np.divide(mean_size, sizes, out=np.zeros(len(labels)), where=sizes > 0)
    found = compute_class_weight(class_weight, classes=labels, y=labels[codes])
    if not (np.isfinite(found) & (found >= 0)).all():
        raise InputError(
            f"class_weight must hold finite numbers of at least 0, not {class_weight}."
        )
    return found


def weighted_rows(weights: Floats) -> Ints:
    """Return the rows that have any weight."""
    if not len(rows := np.flatnonzero(weights)):
        raise InputError("Every row's weight is zero; give some rows a weight above zero.")
    return rows


def weighted_classes(labels: Labels, codes: Ints, shares: Floats) -> tuple[Ints, list[Ints]]:
    """Return the classes that have any weight, and the rows of each that do."""
    rows = weighted_rows(shares)
    sizes = np.bincount(codes[rows])
    weighted = np.flatnonzero(sizes)
    check_several_classes(labels[weighted])
    by_class = rows[np.argsort(codes[rows], kind="stable")]
    edges = [0, *sizes[weighted].cumsum().tolist()]
    return weighted, [by_class[start:stop] for start, stop in pairwise(edges)]
