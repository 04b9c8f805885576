"""Cross-validation folds, and the split by time that every kind of supervision shares."""

from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.evaluation._splits import stratified_folds

# A fifth of the examples is held out, but no more than about this many: more would cost time and
# hardly steady a score.
HELD_OUT_ROWS = 4000
# Further folds are used until this many examples have been validated on.
_VALIDATION_ROWS = 2000
_FOLDS, _TIME_FOLDS = 5, 3


@dataclass(frozen=True)
class Fold:
    """Positions among the examples. Only in an open set do the first two differ."""

    train: Ints  # for the metric
    gallery: Ints
    query: Ints
    is_open: bool = False


def count_folds(n_examples: int) -> int:
    return max(_FOLDS, n_examples // HELD_OUT_ROWS)


def enough_of(folds: list[Fold], most: float) -> list[Fold]:
    """Return the first folds that give a steady score, and at least one."""
    before = np.cumsum([0, *(len(fold.query) for fold in folds)])[:-1]
    return folds[: int(np.clip(most, 1, np.count_nonzero(before < _VALIDATION_ROWS) or 1))]


def random_folds(n_examples: int, groups: Ints | None, seed: int) -> list[Fold]:
    splits = stratified_folds(np.zeros(n_examples, np.intp), groups, count_folds(n_examples), seed)
    return [Fold(train, train, test) for train, test in splits]


def time_folds(times: Floats, groups: Ints | None) -> list[Fold]:
    """Query the latest examples, and then earlier ones. Each fold trains on what came before."""
    ordered, size = np.sort(times), max(1, len(times) // count_folds(len(times)))
    folds, stop = [], np.inf
    for _ in range(_TIME_FOLDS):
        earlier = ordered[(ordered < stop) & (ordered > ordered[0])]
        if not len(earlier):
            break
        start = earlier[-size:][0]  # Examples of one time stay on one side.
        is_query, is_train, stop = (times >= start) & (times < stop), times < start, start
        if groups is not None:
            is_train &= ~np.isin(groups, groups[is_query])
        if len(train := np.flatnonzero(is_train)):
            folds.append(Fold(train, train, np.flatnonzero(is_query)))
    return folds
