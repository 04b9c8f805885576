"""What `Model` needs of a head beyond the estimator: a search of its settings, and its evidence."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.exceptions import ConvergenceWarning

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import resolve_gamma
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.model._logistic import Logistic
from marginlearn.model._spaces import total_variance
from marginlearn.model._task import some_of_each_class
from marginlearn.neighbors import NeighborsClassifier
from marginlearn.neighbors._votes import vote_winners
from marginlearn.svm import SVC, LinearSVC
from marginlearn.svm._kernel.search import SplitScorer

# The search holds the products of all pairs of this many rows: 256 MB.
SEARCHED_ROWS = 8000
# So many neighbours are looked through for one of another class.
RIVALS = 12
_SVM_COSTS = (0.3, 3.0, 30.0, 300.0)
_LINEAR_COSTS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_LOGISTIC_COSTS = (10, 50, 250, 2000)  # over the total variance
_FARTHEST_DOUBLING = 8
_IDLE_DOUBLINGS = 2


@dataclass(frozen=True)
class Sides:
    """Classes are numbered. A validation row's class always occurs among the training rows."""

    vectors: Any  # what the head reads
    codes: Ints
    validation_vectors: Any
    validation_codes: Ints


@dataclass(frozen=True)
class Answers:
    codes: Ints  # positions in the head's classes
    confidence: Floats  # the head's own, which is no probability
    margins: Floats | None = None  # of the winner's nearest row over any other class's

    @property
    def evidence(self) -> Floats:
        """What calibration turns into a probability."""
        columns = [self.confidence, logit(self.confidence.clip(1e-4, 1 - 1e-4))]
        return np.column_stack(columns if self.margins is None else [*columns, self.margins])


def search_svm(svc: SVC, fixed: Mapping[str, Any], folds: list[Sides]) -> dict[str, Any]:
    """Double γ, and then halve it, for as long as that helps. Ties go to the smoother model."""
    is_gamma_open = "gamma" not in fixed and svc.kernel != "linear"
    if callable(svc.kernel) or np.inf == svc.C or ("C" in fixed and not is_gamma_open):
        return {}
    svc._check_settings()
    Cs = [svc.C] if "C" in fixed else _SVM_COSTS
    hits: dict[tuple[int, float], int] = {}

    def best() -> tuple[int, float]:
        return max(sorted(hits), key=hits.__getitem__)

    with start_workers(None) as workers, progress("Trying C and γ") as advance:
        scorers = []
        for fold in folds:
            rows = some_of_each_class(fold.codes, SEARCHED_ROWS)
            X, held = fold.vectors[rows], (fold.validation_vectors, fold.validation_codes)
            scorers.append(
                (SplitScorer(svc, X, fold.codes[rows], *held, workers), resolve_gamma(svc.gamma, X))
            )

        def score(doublings: int) -> None:
            found = sum(np.array(each.hits(gamma * 2.0**doublings, Cs)) for each, gamma in scorers)
            hits.update(
                {(doublings, C): count for C, count in zip(Cs, np.ravel(found), strict=True)}
            )
            advance(f"{len(hits)} settings")

        score(0)
        for step in [1, -1] if is_gamma_open else []:
            for doublings in range(step, step * _FARTHEST_DOUBLING, step):
                if abs(doublings - best()[0]) > _IDLE_DOUBLINGS:
                    break
                score(doublings)
    doublings, C = best()
    return {"C": C} | ({"gamma_factor": 2.0**doublings} if is_gamma_open else {})


def adapt_svm(svc: SVC, settings: Mapping[str, Any], vectors: Floats) -> None:
    """γ is chosen relative to the spread of the vectors, which each fit of a metric changes."""
    if "gamma_factor" in settings:
        svc.set_params(gamma=settings["gamma_factor"] * resolve_gamma("scale", vectors))


def search_linear_svm(
    svc: LinearSVC, fixed: Mapping[str, Any], folds: list[Sides]
) -> dict[str, Any]:
    if "C" in fixed:
        return {}
    hits = np.zeros(len(_LINEAR_COSTS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The chosen one is fitted again.
        for fold in folds:
            path = LinearSVC(**svc.get_params() | {"warm_start": True, "tol": 0.1})
            for number, C in enumerate(_LINEAR_COSTS):
                path.set_params(C=C).fit(fold.vectors, fold.codes)
                hits[number] += (
                    path.predict(fold.validation_vectors) == fold.validation_codes
                ).sum()
    return {"C": _LINEAR_COSTS[hits.argmax()]}


def search_logistic(head: Logistic, fixed: Mapping[str, Any], folds: list[Sides]) -> dict[str, Any]:
    """Raise C for as long as that helps."""
    if "C" in fixed:
        return {}
    best, most_hits, variance = 0.0, -1, total_variance(folds[0].vectors)
    for C in np.divide(_LOGISTIC_COSTS, variance).tolist():
        hits = 0
        for fold in folds:
            shares = (
                Logistic(C).fit(fold.vectors, fold.codes).predict_proba(fold.validation_vectors)
            )
            hits += np.sum(np.unique(fold.codes)[shares.argmax(axis=1)] == fold.validation_codes)
        if hits < most_hits:
            break
        if hits > most_hits:
            best, most_hits = C, hits
    return {"C": best}


def answer_by_shares(head: Any, vectors: Any) -> Answers:
    shares = head.predict_proba(vectors)
    return Answers(shares.argmax(axis=1), shares.max(axis=1))


def answer_by_vote(knn: NeighborsClassifier, vectors: Floats) -> Answers:
    """A share of three votes says little, so the margin is evidence too."""
    distances, rows = knn.kneighbors(vectors, max(knn.n_neighbors, RIVALS))
    voters = knn._codes[rows]
    winners, shares = vote_winners(voters[:, : knn.n_neighbors])
    return Answers(winners, shares, _margins(distances, voters, winners))


def answer_by_nearest(distances: Floats, voters: Ints) -> Answers:
    margins = _margins(distances, voters, voters[:, 0])
    return Answers(voters[:, 0], (1 + margins) / 2)


def _margins(distances: Floats, voters: Ints, winners: Ints) -> Floats:
    """From -1 to 1. Where no rival is in sight, the farthest neighbour stands in for one."""
    is_winner, distances = voters == winners[:, None], distances.clip(0, 1e300)
    own = np.where(is_winner, distances, np.inf).min(axis=1)
    rival = np.where(is_winner, distances[:, -1:], distances).min(axis=1)
    return np.divide(
        rival - own, rival + own, out=1.0 * is_winner.all(axis=1), where=rival + own > 0
    )


def answer_by_duels(svc: SVC, vectors: Floats) -> Answers:
    """The confidence is ½ on the boundary of the winner's closest duel, and 0.88 on its margin."""
    labels = svc.predict(vectors)
    winners = np.searchsorted(svc.classes_, labels)
    if svc.probability:
        return Answers(winners, svc.predict_proba(vectors)[np.arange(len(winners)), winners])
    margins = svc.functional_margin(vectors, labels).reshape(len(winners), -1)
    return Answers(winners, expit(2 * np.nanmin(margins, axis=1)))


def answer_by_scores(head: Any, vectors: Floats) -> Answers:
    scores = head.decision_function(vectors)
    shares = softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else 2 * scores, axis=1)
    return Answers(shares.argmax(axis=1), shares.max(axis=1))
