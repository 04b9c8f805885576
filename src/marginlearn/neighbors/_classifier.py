"""Exact k-nearest-neighbour classification."""

from typing import Any, Self

from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import encode_classes
from marginlearn._base.scoring import ClassifierMixin
from marginlearn.neighbors._estimator import NeighborsEstimator
from marginlearn.neighbors._votes import vote_shares, vote_winners


class NeighborsClassifier(ClassifierMixin, NeighborsEstimator):
    """A vote among the exact k nearest training rows.

    Neighbours are ordered by distance and then by row. A tied vote goes to the class of the
    nearest tied neighbour.

    Parameters
    ----------
    n_neighbors : int, default=3
        Voters. If there are fewer training rows, all of them vote.
    metric : str or callable, default="euclidean"
        "manhattan", a function of `marginlearn.distances` or its name, or any ``f(queries, rows)``
        that returns the matrix of all pairs. ``functools.partial`` sets a function's keywords.
        For a learned distance, put the learner in front, in a pipeline.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, in the order of ``predict_proba``'s columns.

    Examples
    --------
    >>> from marginlearn import NeighborsClassifier
    >>> knn = NeighborsClassifier(2).fit([[0], [1], [3]], ["low", "low", "high"])
    >>> knn.predict([[0.4], [2.5]]).tolist()
    ['low', 'high']
    """

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Store a copy of the rows ``X``, or whatever the metric compares, and their classes."""
        return self._fit(X, y, keep=False)

    def predict(self, X: Any) -> Labels:
        """Return each row's class: the arg-max of ``predict_proba``."""
        voters = self._voters(X)
        return self.classes_[vote_winners(voters)[0]]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the vote, of shape (n_rows, n_classes).

        A term below 1e-9 favours the class with the nearer neighbour, so ties break as in
        ``predict``.
        """
        return vote_shares(self._voters(X), len(self.classes_))

    def _keep_targets(self, y: Labels) -> None:
        self.classes_, self._codes = encode_classes(y)

    def _voters(self, X: Any) -> Ints:
        rows = self.kneighbors(X, return_distance=False)
        return self._codes[rows]
