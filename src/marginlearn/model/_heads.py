"""What `Model` needs of a head beyond the estimator: a search of its settings, and a confidence."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import resolve_gamma
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm import SVC, LinearSVC
from marginlearn.svm._kernel.search import SplitScorer

# The search holds the products of all pairs of this many rows: 256 MB.
SEARCHED_ROWS = 8000
_SVM_COSTS = (0.3, 3.0, 30.0, 300.0)
_LINEAR_COSTS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_FARTHEST_DOUBLING = 8
_IDLE_DOUBLINGS = 2


@dataclass(frozen=True)
class Fold:
    """Classes are numbered. A validation row's class always occurs among the training rows."""

    vectors: Floats
    codes: Ints
    validation_vectors: Floats
    validation_codes: Ints


def search_svm(svc: SVC, fixed: Mapping[str, Any], folds: list[Fold]) -> dict[str, Any]:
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
            rows = _some_of_each_class(fold.codes, SEARCHED_ROWS)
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
    svc: LinearSVC, fixed: Mapping[str, Any], folds: list[Fold]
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


def answer_by_shares(head: Any, vectors: Floats) -> tuple[Ints, Floats]:
    shares = head.predict_proba(vectors)
    return shares.argmax(axis=1), shares.max(axis=1)


def answer_by_duels(svc: SVC, vectors: Floats) -> tuple[Ints, Floats]:
    """The confidence is ½ on the boundary of the winner's closest duel, and 0.88 on its margin."""
    winners = svc.predict(vectors)
    if svc.probability:
        return winners, svc.predict_proba(vectors)[np.arange(len(winners)), winners]
    margins = svc.functional_margin(vectors, winners).reshape(len(winners), -1)
    return winners, expit(2 * np.nanmin(margins, axis=1))


def answer_by_scores(head: Any, vectors: Floats) -> tuple[Ints, Floats]:
    scores = head.decision_function(vectors)
    shares = softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else 2 * scores, axis=1)
    return shares.argmax(axis=1), shares.max(axis=1)


def _some_of_each_class(codes: Ints, most: int) -> Ints:
    """Rows at even steps through each class, with its first row always among them."""
    order = np.argsort(codes, kind="stable")
    firsts = np.unique(codes[order], return_index=True)[1]
    return order[
        np.union1d(
            np.linspace(0, len(codes) - 1, min(most, len(codes))).round().astype(int), firsts
        )
    ]
