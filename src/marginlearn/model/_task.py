"""What is known of a set of vectors, how to split it, and how well a space agrees with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.data._examples import Examples, Judgements
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation._retrieval import scores_by_query
from marginlearn.evaluation._splits import item_folds, stratified_folds
from marginlearn.mahalanobis import Covariance
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.model._spaces import apply

# A fifth of the rows is held out, but no more than about this many: more would cost time and
# hardly steady a score.
_HELD_OUT_ROWS = 4000
# Further folds are used until this many rows have been validated on.
VALIDATION_ROWS = 2000
_FOLDS, _CLASS_FOLDS = 5, 4
# A sample cuts no class below this many rows. It leaves whole classes out instead.
_FEWEST_SAMPLED = 10
# For a covariance or an adapter. More rows would cost several copies of them, and change nothing.
ENOUGH_ROWS = 100_000
# Ranking takes time in proportion to a class's size, so larger ones are thinned for validation.
_RANKED_CLASSMATES = 1000


@dataclass(frozen=True)
class Fold:
    """Positions among the labels or judgements. Only in an open set do the first two differ."""

    taught: Ints  # to the metric
    stored: Ints  # in the gallery
    asked: Ints
    is_open: bool = False


@dataclass(frozen=True)
class Task:
    labels: Labels | None
    judgements: Judgements | None = None
    groups: Ints | None = None

    @classmethod
    def of(cls, examples: Examples) -> Self:
        return cls(examples.labels, examples.judgements, examples.groups)

    @property
    def form(self) -> str:
        return "label" if self.judgements is None else self.judgements.form

    @property
    def size(self) -> int:
        return len(self.codes if self.judgements is None else self.judgements.rows)

    @cached_property
    def codes(self) -> Ints:
        return pd.factorize(self.labels, sort=True)[0]

    def folds(self, seed: int, open_set: bool = False) -> list[Fold]:
        """None at all, if the examples are too few. Pairs are always asked of unseen items."""
        n_folds = max(_FOLDS, self.size // _HELD_OUT_ROWS)
        if (judged := self.judgements) is not None:
            splits = [
                split
                for split in item_folds(judged.rows, self.groups, n_folds, seed)
                if judged.form == "triplet" or all(np.ptp(judged.grades[side]) for side in split)
            ]
        elif open_set and (folds := self._class_folds(seed)):
            return folds
        else:
            splits = stratified_folds(self.codes, self.groups, n_folds, seed)
        return [Fold(train, train, test) for train, test in splits]

    def halves(self, rows: Ints, seed: int) -> tuple[Ints, Ints]:
        """Of rows whose classes are new, those to store and those to ask. Each class is stored."""
        groups = None if self.groups is None else self.groups[rows]
        n_parts = max(2, len(rows) // _HELD_OUT_ROWS)
        splits = stratified_folds(pd.factorize(self.codes[rows])[0], groups, n_parts, seed)
        return (rows[splits[0].train], rows[splits[0].test]) if splits else (rows, rows[:0])

    def _class_folds(self, seed: int) -> list[Fold]:
        """At least two classes on each side. A group that has a held class is not taught."""
        n_classes, folds = self.codes.max() + 1, []
        n_folds = min(_CLASS_FOLDS, n_classes // 2)
        fold_of_row = np.random.default_rng(seed).permutation(n_classes)[self.codes] % n_folds
        for number in range(n_folds):
            is_held = fold_of_row == number
            is_tied = is_held if self.groups is None else np.isin(self.groups, self.groups[is_held])
            fold = Fold(
                np.flatnonzero(~is_tied), *self.halves(np.flatnonzero(is_held), seed), is_open=True
            )
            if len(fold.asked) and len(np.unique(self.codes[fold.taught])) > 1:
                folds.append(fold)
        return folds

    def sample(self, vectors: Floats, most: int) -> "tuple[Task, Floats]":
        """About so many labelled rows, or all of them if they are no more."""
        if self.labels is None or self.size <= most:
            return self, vectors
        rows = _sample_rows(self.codes, most)
        groups = None if self.groups is None else self.groups[rows]
        return Task(self.labels[rows], None, groups), vectors[rows]

    def units(self, some: Ints) -> Ints:
        """Examples of one group, or with one first item, are not independent of each other."""
        if self.groups is not None:
            return self.groups[some]
        return some if self.judgements is None else self.judgements.rows[some, 0]

    def teach(self, metric: Any, vectors: Floats, some: Ints | None = None) -> Any:
        """Fit ``metric`` on some of the examples, or on all, and return it."""
        if metric is None:
            return None
        if self.judgements is None:
            # Only the last fit gives warnings, which should name classes as the user does.
            labels = np.asarray(self.labels) if some is None else self.codes
            rows = np.arange(self.size) if some is None else some
            if isinstance(metric, Covariance | LinearAdapter) and len(rows) > ENOUGH_ROWS:
                rows = rows[_sample_rows(self.codes[rows], ENOUGH_ROWS)]
            return metric.fit(vectors if len(rows) == self.size else vectors[rows], labels[rows])
        judged = self.judgements if some is None else self.judgements.take(some)
        items, judged = judged.on_own_items()
        if judged.form == "triplet":
            return metric.fit_triplets(vectors[items], judged.rows)
        # The linear learners, which all have a Mahalanobis matrix, know only same and different.
        is_graded = judged.form == "score" and not hasattr(metric, "get_mahalanobis_matrix")
        similar = judged.grades if is_graded else judged.as_pairs()[1]
        return metric.fit_pairs(vectors[items], judged.rows, similar)

    def quality(self, metric: Any, vectors: Floats, fold: Fold) -> Floats:
        """A value for each example asked. For labels, the mean of precision at 1 and MAP@R."""
        if self.judgements is not None:
            items, judged = self.judgements.take(fold.asked).on_own_items()
            return agreement(judged, judged_distances(judged, apply(metric, vectors[items])))
        codes = self.codes[fold.stored]
        most = len(codes) * _RANKED_CLASSMATES // np.bincount(codes).max()
        stored = fold.stored[some_of_each_class(codes, most)]
        gallery = apply(metric, vectors[stored]), self.codes[stored]
        scores = scores_by_query(
            apply(metric, vectors[fold.asked]), self.codes[fold.asked], gallery
        )
        return scores[:, [0, 2]].mean(axis=1)


def enough_of(folds: list[Fold], most: float) -> list[Fold]:
    """The first folds that give a steady score, and at least one."""
    before = np.cumsum([0, *(len(fold.asked) for fold in folds)])[:-1]
    return folds[: int(np.clip(most, 1, np.count_nonzero(before < VALIDATION_ROWS) or 1))]


def judged_distances(judged: Judgements, embedded: Floats) -> Floats:
    """Of each pair. For a triplet, how much farther its closer item is: below 0 is right."""
    distances = distances_between(embedded, judged.as_pairs()[0])
    return np.subtract(*np.split(distances, 2)) if judged.form == "triplet" else distances


def agreement(judged: Judgements, distances: Floats) -> Floats:
    """Values whose mean is the share of triplets in order, the ROC AUC or Spearman's ρ."""
    if judged.form == "triplet":
        return (1 - np.sign(distances)) / 2
    ranks = _ranks(-distances)
    if judged.form == "score":
        a, b = ((r - r.mean()) / (r.std() or 1) for r in (ranks, _ranks(judged.grades)))
        return 1 - (a - b) ** 2 / 2 if a.any() and b.any() else np.zeros(len(a))
    is_same, values = judged.grades == 1, np.empty(len(ranks))
    for side in (is_same, ~is_same):
        values[side] = (ranks[side] - _ranks(-distances[side])) / max(1, np.sum(~side))
    values = np.where(is_same, values, 1 - values)
    # Each side's mean is the AUC. A pair of the rarer kind sways it more, so it deviates more.
    shares = np.where(is_same, is_same.mean(), 1 - is_same.mean())
    return values.mean() + (values - values.mean()) / shares


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank. SciPy's has too much overhead for a bootstrap."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def some_of_each_class(codes: Ints, most: int) -> Ints:
    """Rows at even steps through each class, with its first row always among them."""
    order = np.argsort(codes, kind="stable")
    firsts = np.unique(codes[order], return_index=True)[1]
    steps = np.linspace(0, len(codes) - 1, min(most, len(codes))).round().astype(int)
    return order[np.union1d(steps, firsts)]


def _sample_rows(codes: Ints, most: int) -> Ints:
    random, sizes = np.random.default_rng(0), np.bincount(codes)
    quotas = np.maximum(np.minimum(sizes, _FEWEST_SAMPLED), sizes * most // len(codes))
    classes = random.permutation(len(sizes))
    quotas[classes[quotas[classes].cumsum() - quotas[classes] > 1.2 * most]] = 0
    rows = random.permutation(len(codes))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(rows[ranks < quotas[codes[rows]]])
