"""k-means within each class, and a vote of the nearest centres (Rippel et al., 2016)."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from marginlearn._base.arrays import Floats, Ints, Labels, members_of, power_of_two_scale
from marginlearn._base.checks import checked_labelled_rows, checked_queries, encode_classes, seeded
from marginlearn._base.scoring import ClassifierMixin
from marginlearn._base.settings import check_integer, check_n_jobs
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import even_blocks, start_workers
from marginlearn.neighbors._derived import derived_from

_BLOCK_QUERIES = 1024
_BLOCK_WEIGHTS = 2**20


class Clusters(NamedTuple):
    of_rows: Ints
    centres: Floats
    classes: Ints  # of each centre


def cluster_each_class(points: Floats, classes: Ints, n_clusters: int, seed: int) -> Clusters:
    """Cluster the rows of each class by k-means.

    No cluster is empty, and a class has at most one for every two of its rows.
    """
    centres: list[Floats] = []
    of_rows, owners = np.empty(len(points), np.intp), []
    # The order of scikit-learn's sums depends on its number of threads.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Equal rows leave clusters empty.
        for code, rows in enumerate(members_of(classes)):
            own, parts = points[rows] - points[rows[0]], np.zeros(len(rows), np.intp)
            if (count := min(n_clusters, len(rows) // 2)) > 1:
                own *= power_of_two_scale(np.abs(own).max())
                from sklearn.cluster import KMeans  # Only fitting waits for it.

                found = KMeans(count, n_init=1, random_state=seed).fit(own).labels_
                parts = np.unique(found, return_inverse=True)[1]
            of_rows[rows] = len(centres) + parts
            centres += [points[rows[part]].mean(axis=0) for part in members_of(parts)]
            owners += [code] * (parts.max() + 1)
    return Clusters(of_rows, np.array(centres), np.array(owners))


class NearestClusterClassifier(ClassifierMixin, BaseEstimator):
    """A soft vote among the nearest centres of each class's own clusters.

    A centre ``μ`` gives its class the weight ``exp(−‖x − μ‖²/(2σ²))``, where ``σ²`` is the rows'
    variance around their centres. It is the rule that Magnet loss trains for, and it keeps only
    the centres.

    Parameters
    ----------
    n_clusters : int, default=4
        For each class. A class gets at most one for every two rows.
    n_centers : int, default=128
        How many of the nearest centres vote.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.
    random_state : int or RandomState, optional
        Seeds k-means. ``None`` acts as a fixed seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    cluster_centers_ : ndarray of shape (n_centres, n_features)
    cluster_classes_ : ndarray of shape (n_centres,)
        Each centre's position in ``classes_``.
    sigma_ : float

    Examples
    --------
    >>> from marginlearn import NearestClusterClassifier
    >>> X, y = [[0], [1], [20], [21], [9], [10], [11], [12]], ["end"] * 4 + ["middle"] * 4
    >>> NearestClusterClassifier(2).fit(X, y).predict([[2], [8], [19]]).tolist()
    ['end', 'middle', 'end']
    """

    def __init__(
        self,
        n_clusters: int = 4,
        *,
        n_centers: int = 128,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_centers = n_centers
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Cluster the rows ``X`` within their classes ``y``."""
        check_integer("n_clusters", self.n_clusters, 1)
        check_integer("n_centers", self.n_centers, 1)
        check_n_jobs(self.n_jobs)
        points, y = checked_labelled_rows(self, X, y)
        self.classes_, classes = encode_classes(y)
        with start_workers(self.n_jobs):
            seed = seeded(self.random_state).randint(2**31)
            found = cluster_each_class(points, classes, self.n_clusters, seed)
        self.cluster_centers_, self.cluster_classes_ = found.centres, found.classes
        offsets = points - found.centres[found.of_rows]
        scale = power_of_two_scale(np.abs(offsets).max())
        spread = np.linalg.norm(offsets * scale) / np.sqrt(max(len(points) - 1, 1))
        self.sigma_ = float(spread / scale)
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Return each row's class: the arg-max of ``predict_proba``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the weights, of shape (n_rows, n_classes)."""
        check_is_fitted(self)
        queries = checked_queries(self, X)
        n_classes, depth = len(self.classes_), min(self.n_centers, len(self.cluster_centers_))
        shares = np.empty((len(queries), n_classes))

        def vote(block: slice) -> None:
            found = search.nearest(queries[block], depth, workers)
            far, nearest = found.distances, found.distances[:, :1]
            # Where σ is 0 or far too small, the nearest centres take all.
            with np.errstate(all="ignore"):
                excess = (far - nearest) / self.sigma_ * ((far + nearest) / self.sigma_)
                weights = np.where(far == nearest, 1, np.exp(-excess / 2))
            cells = n_classes * np.arange(len(far))[:, None] + self.cluster_classes_[found.rows]
            sums = np.bincount(cells.ravel(), weights.ravel(), n_classes * len(far))
            shares[block] = sums.reshape(-1, n_classes)

        search, most_rows = self._search(), min(_BLOCK_QUERIES, 1 + _BLOCK_WEIGHTS // depth)
        with start_workers(self.n_jobs) as workers:
            workers.map(vote, even_blocks(len(queries), most_rows))
        return shares / shares.sum(axis=1, keepdims=True)

    @derived_from("cluster_centers_")
    def _search(self) -> NeighborSearch:
        with start_workers(self.n_jobs) as workers:
            return NeighborSearch(self.cluster_centers_, workers)
