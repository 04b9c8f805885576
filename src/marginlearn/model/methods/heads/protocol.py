"""What `Model` needs of a head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.method import Method

Search = Callable[[int], tuple[Floats, Ints]]
"""Gives the distances and the rows of some queries' k nearest, by Euclidean distance."""


@dataclass(frozen=True)
class Split:
    """One fold as a head reads it. ``y`` holds the codes of classes, or numbers."""

    X: Any
    y: Any
    X_query: Any
    y_query: Any
    aim: str | None = None  # the key of the score that the user has asked for

    def query_weights(self, estimator: Any) -> Floats:
        """Return what a right answer is worth. A balanced estimator counts each class alike."""
        if estimator.class_weight is None:
            return np.ones(len(self.y_query))
        return 1 / np.bincount(self.y_query)[self.y_query]


class Head(Protocol):
    """Predicts from the gallery. The defaults suit a classifier with ``predict_proba``.

    ``y`` is each row's class as a code, or for a `Regressor` its number.
    """

    method: Method
    reads: str = "embeddings"  # or "both": the encoder's vectors and the embeddings
    learns_metric: bool = False
    reads_sparse: bool = False  # Other heads get sparse vectors hashed.
    has_leave_one_out: bool = False  # Then one fit stands for all folds of independent rows.
    is_usual: bool = False  # whether "auto" keeps it unless another clearly leads
    supersedes: tuple[str, ...] = ()  # heads that "auto" does not try once it has tried this one
    search_metric: str = "none"  # for a method that names only this head, which reads the vectors
    behind_metric: Mapping[str, Any] = {}  # its usual settings where it reads learned embeddings

    def search_cost(self, shape: Shape) -> float:
        """Estimate the seconds of `search` on one fold; 0 if it has nothing to search."""
        return 0.0

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        """Find good values for the settings that are not given."""
        return {}

    def build(self, settings: Mapping[str, Any], X: Any) -> Any:
        """Make the unfitted estimator for these rows."""
        return self.method.build(settings)

    def fit(self, estimator: Any, X: Any, y: Any) -> Any:
        """Return the part of the fit that a model stores."""
        return estimator.fit(X, y)

    def fit_leaving_one_out(self, estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
        """Return what `fit` does, and each row's prediction from the others."""
        raise TypeError(f"{type(self).__name__} has no leave-one-out")

    def predictor(self, estimator: Any, X: Any, y: Any) -> Callable[[Any], Any]:
        """Return the function that predicts. It may index the gallery's rows, ``X`` and ``y``."""
        return lambda rows: Prediction.of_shares(estimator.classes_, estimator.predict_proba(rows))

    def from_neighbors(self, estimator: Any, y: Any) -> Callable[[Search], Any] | None:
        """Return a function that predicts from a search alone, if the head needs nothing else.

        Such a head shares the gallery's index, and an edit need not fit it again.
        """
        return None

    def weightiest_rows(self, estimator: Any, X: Any, y: Any, queries: Any, k: int) -> Ints | None:
        """Return the k gallery rows that weigh most in each answer, or None for the nearest."""
        return None

    def values_per_row(self, n_classes: int) -> int:
        """Say how many numbers a prediction holds for each row while it is made."""
        return n_classes

    def is_sound(self, estimator: Any, n_classes: int) -> bool:
        """Check a loaded estimator's arrays, which compiled code will index without checks."""
        return True
