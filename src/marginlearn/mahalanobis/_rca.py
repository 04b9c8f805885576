"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall, 2005).

A chunklet is a set of rows that are known to be alike. With ``C`` the covariance of such rows
about their own chunklet's mean, ``M = C⁻¹`` solves::

    maximise log det M   subject to   tr(M C) ≤ n_features
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import check_some_pair, checked_training_rows
from marginlearn._base.errors import InputError
from marginlearn.constraints._checks import check_pairs
from marginlearn.mahalanobis._covariance import Covariance
from marginlearn.mahalanobis._linear import LinearMetric, checked_examples


class RCA(LinearMetric):
    """The metric that whitens the variation within chunklets. It needs no dissimilar pairs.

    Parameters
    ----------
    n_components : int, optional
        Output dimensions. The directions in which chunklets lie farthest apart are kept.
    form : {"full", "diagonal"}, default="full"
    shrinkage : float or "auto", optional
        As in `Covariance`. By default there is none, unless the chunklets are too few to vary in
        every direction; it is then "auto".

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    shrinkage_ : float
    objective_ : float
        ``tr(M C)``, which without shrinkage is the number of outputs.

    Examples
    --------
    >>> from marginlearn import RCA
    >>> X = [[0, 0], [2, 0], [5, 0], [5, 20]]
    >>> rca = RCA().fit_pairs(X, [[0, 1], [2, 3]], [True, True])
    >>> (rca.pair_distance([X[0], X[2]], [X[1], X[3]]) ** 2).round(6)
    array([8., 8.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        form: str = "full",
        shrinkage: float | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.shrinkage = shrinkage

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from each row's chunklet or class. A row that is alone in its own is left out."""
        points, _, chunklets = checked_examples(self, X, y)
        check_some_pair(chunklets)
        return self._fit(points, chunklets)

    def fit_pairs(self, X: ArrayLike, pairs: ArrayLike, similar: ArrayLike) -> Self:
        """Learn from (m, 2) row numbers of ``X``, and m booleans that say which are similar.

        Rows that similar pairs connect form a chunklet. Dissimilar pairs are not used.
        """
        from scipy.sparse.csgraph import connected_components

        points = checked_training_rows(self, X)
        pairs, similar = check_pairs(pairs, similar, len(points))
        if not len(links := pairs[similar & (pairs[:, 0] != pairs[:, 1])]):
            raise InputError("RCA learns from similar pairs of two rows, and got none; add some.")
        graph = sparse.coo_array((np.ones(len(links)), links.T), (len(points), len(points)))
        return self._fit(points, connected_components(graph, directed=False)[1])

    def _fit(self, points: Floats, chunklets: Ints) -> Self:
        is_shared = np.bincount(chunklets)[chunklets] > 1
        rows, chunklets = points[is_shared], np.unique(chunklets[is_shared], return_inverse=True)[1]
        freedom = len(rows) - chunklets.max() - 1
        shrinkage = self.shrinkage
        if shrinkage is None:
            shrinkage = "auto" if freedom < rows.shape[1] else 0.0
        whitening = Covariance(
            n_components=self.n_components, shrinkage=shrinkage, within_class=True, form=self.form
        )._whiten(rows, chunklets)
        # `Covariance` divides by the degrees of freedom, and the paper by the number of rows.
        self.components_ = whitening.components_ * np.sqrt(len(rows) / freedom)
        self.shrinkage_, self.objective_ = whitening.shrinkage_, whitening.objective_
        self.n_iter_, self.converged_ = 1, True
        return self
