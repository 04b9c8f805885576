"""The classifier with one LMNN metric for each class."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_queries, seeded
from marginlearn._base.errors import SmallClassWarning, TooLittleDataError
from marginlearn._base.scoring import ClassifierMixin
from marginlearn._base.settings import check_integer, check_n_jobs, check_number
from marginlearn.compute._progress import Advance, progress
from marginlearn.compute._threads import Workers, start_workers
from marginlearn.evaluation._splits import stratified_folds
from marginlearn.mahalanobis._linear import checked_examples
from marginlearn.mahalanobis._lmnn.estimator import LMNN
from marginlearn.mahalanobis._lmnn.multi_objective import MultiProblem
from marginlearn.mahalanobis._lmnn.multi_search import MultiSearch
from marginlearn.mahalanobis._lmnn.objective import Problem
from marginlearn.neighbors._derived import derived_from
from marginlearn.neighbors._votes import vote_shares, vote_winners

_IDLE_ROUNDS = 4


class MultiMetricLMNN(ClassifierMixin, BaseEstimator):
    """A vote of neighbours, in which the distance to a row is measured by its class's own metric.

    All the metrics start from one LMNN, and go on together under the same objective. They
    overfit, so the number of rounds is chosen on held-out rows, before a last fit on all rows.
    Time grows with the number of classes.

    Parameters
    ----------
    n_neighbors : int, default=3
        Target neighbours, and voters.
    n_components, push_weight, n_jobs, verbose, random_state
        As in `LMNN`.
    validation_fraction : float, default=0.2
        About what share of the rows to hold out, up to 0.5. With 0, every round is taken.
    max_iter : int, default=20
        The most rounds. Each is a search for impostors and a few steps.

    Attributes
    ----------
    components_ : ndarray of shape (n_classes, n_components, n_features)
        The maps, in the order of ``classes_``.
    classes_ : ndarray of shape (n_classes,)
    target_neighbors_ : ndarray of shape (n_samples, n_neighbors)
    objective_ : float
    validation_scores_ : ndarray
        The held-out accuracy of the single metric, and then after each round that was tried.
    n_iter_ : int
        One for the single metric, and one for each round that was kept.
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        n_components: int | None = None,
        push_weight: float = 0.5,
        validation_fraction: float = 0.2,
        max_iter: int = 20,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.push_weight = push_weight
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metrics from rows ``X`` and their classes ``y``, and keep the rows."""
        check_number("validation_fraction", self.validation_fraction, 0, 0.5)
        check_integer("max_iter", self.max_iter, 1)
        check_n_jobs(self.n_jobs)
        rows, labels, classes = checked_examples(self, X, y)
        seed = seeded(self.random_state).randint(2**31)
        with (
            start_workers(self.n_jobs) as workers,
            progress("One metric a class", show=self.verbose) as advance,
        ):
            n_rounds, scores = self.max_iter, []
            if self.validation_fraction:
                scores = self._validate(rows, classes, seed, workers, advance)
                n_rounds = int(np.argmax(scores)) if scores else 0
            lmnn = self._single(seed).fit(rows, labels[classes])
            rounds = islice(_rounds(lmnn, rows, classes, workers, advance), n_rounds + 1)
            self.components_, self.objective_ = min(rounds, key=lambda each: each[1])
        self.classes_, self.target_neighbors_ = labels, lmnn.target_neighbors_
        self.validation_scores_, self.n_iter_ = np.array(scores), n_rounds + 1
        self._rows, self._codes = rows.copy(), classes
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Return each row's class. A tied vote goes to the class of the nearest tied neighbour."""
        voters = self._checked_voters(X)
        return self.classes_[vote_winners(voters)[0]]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the vote, as `NeighborsClassifier` does."""
        return vote_shares(self._checked_voters(X), len(self.classes_))

    def _checked_voters(self, X: ArrayLike) -> Ints:
        check_is_fitted(self, "components_")
        queries = checked_queries(self, X)
        with start_workers(self.n_jobs) as workers:
            return self._search().voters(queries, self.n_neighbors, workers)

    @derived_from("components_")
    def _search(self) -> MultiSearch:
        with start_workers(self.n_jobs) as workers:
            return MultiSearch(self.components_, self._rows, self._codes, workers)

    def _single(self, seed: int) -> LMNN:
        return LMNN(
            self.n_neighbors,
            n_components=self.n_components,
            push_weight=self.push_weight,
            random_state=seed,
        )

    def _validate(
        self, X: Floats, classes: Ints, seed: int, workers: Workers, advance: Advance
    ) -> list[float]:
        """Return the held-out accuracy of the single metric, and then after each round.

        There are no scores if the rows are too few to hold any out.
        """
        n_folds = round(min(1 / self.validation_fraction, len(X)))
        if not (splits := stratified_folds(classes, None, n_folds, seed)):
            return []
        train, held = splits[0]
        known, known_classes, queries = X[train], classes[train], X[held]
        try:
            with warnings.catch_warnings(action="ignore", category=SmallClassWarning):
                lmnn = self._single(seed).fit(known, known_classes)
        except TooLittleDataError:
            return []
        scores = []
        for maps, _ in _rounds(lmnn, known, known_classes, workers, advance):
            search = MultiSearch(maps, known, known_classes, workers)
            voters = search.voters(queries, self.n_neighbors, workers)
            scores.append(float(np.mean(vote_winners(voters)[0] == classes[held])))
            if (
                len(scores) > min(self.max_iter, int(np.argmax(scores)) + _IDLE_ROUNDS)
                or scores[-1] == 1
            ):
                break
        return scores


def _rounds(
    lmnn: LMNN, X: Floats, classes: Ints, workers: Workers, advance: Advance
) -> Iterator[tuple[Floats, float]]:
    """Yield each round's maps of the features and their objective, starting with ``lmnn``'s."""
    points = (X - X.mean(axis=0)) @ lmnn.components_.T
    problem = Problem(points, classes, lmnn.target_neighbors_, float(lmnn.push_weight), workers)
    uniforms = seeded(lmnn.random_state).uniform(size=len(X))
    for number, (maps, objective) in enumerate(MultiProblem(problem, uniforms).descend()):
        advance(f"round {number}, loss {objective / len(X):.5g} a row")
        yield maps @ lmnn.components_, objective
