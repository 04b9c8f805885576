"""Scores as functions of the examples' weights, so that one bootstrap serves them all."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._threads import row_blocks

Score: TypeAlias = Callable[[Floats], Floats]
"""Takes weights of shape (n_resamples, n_examples), and gives each resample's score, or NaN."""

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "precision_at_1": "precision@1",
    "map_at_r": "MAP@R",
    "ndcg_at_10": "nDCG@10",
    "mrr": "MRR",
    "recall_at_10": "recall@10",
    "micro_f1": "micro F1",
    "spearman": "Spearman",
    "triplet_accuracy": "triplet accuracy",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
# Less is better in these, and they are no shares.
LOSSES = {"log_loss", "rmse", "mae"}


def value_of(score: Score, n_examples: int) -> float:
    return float(score(np.ones((1, n_examples)))[0])


def bootstrap(scores: Iterable[Score], units: Ints, n_resamples: int, seed: int) -> Floats:
    """Return each score on the same resamples. Examples of one unit are drawn together."""
    random, codes, scores = np.random.default_rng(seed), pd.factorize(units)[0], list(scores)
    n_units, found = codes.max() + 1, []
    for block in row_blocks(n_resamples, 1 + 2**19 // len(codes)):
        draws = random.integers(n_units, size=(block.stop - block.start, n_units))
        weights = np.array([np.bincount(each, minlength=n_units) for each in draws], float)[
            :, codes
        ]
        found.append([score(weights) for score in scores])
    return np.hstack(found)


def mean(values: Any) -> Score:
    """Score the mean of a value for each example. NaN leaves one out."""
    is_scored, filled = ~np.isnan(values), np.nan_to_num(values.astype(float))
    return lambda weights: _ratio((weights * filled).sum(1), (weights * is_scored).sum(1))


def regression_scores(predictions: Floats, truth: Floats) -> dict[str, Score]:
    """Score predicted numbers. R² is undefined if the true ones are all equal."""
    centred = truth - np.median(truth)
    squares, first, second = map(mean, [(predictions - truth) ** 2, centred, centred**2])
    return {
        "rmse": lambda weights: np.sqrt(squares(weights)),
        "mae": mean(np.abs(predictions - truth)),
        "r2": lambda weights: 1 - _ratio(squares(weights), second(weights) - first(weights) ** 2),
    }


def roc_auc(values: Floats, is_positive: Bools) -> Score:
    """Score the chance that a positive has a higher value than a negative."""
    ranks = np.unique(values, return_inverse=True)[1]
    sides = _totals(ranks, is_positive), _totals(ranks, ~is_positive)

    def score(weights: Floats) -> Floats:
        positives, negatives = (side(weights) for side in sides)
        wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
        return _ratio(wins, positives.sum(1) * negatives.sum(1))

    return score


def average_precision(values: Floats, is_positive: Bools) -> Score:
    """Score the mean of the precision at each positive, from the highest value down."""
    ranks = np.unique(-values, return_inverse=True)[1]
    sides = _totals(ranks, is_positive), _totals(ranks)

    def score(weights: Floats) -> Floats:
        positives, all_rows = (side(weights) for side in sides)
        precisions = positives.cumsum(1) / all_rows.cumsum(1).clip(1e-300)
        return _ratio((positives * precisions).sum(1), positives.sum(1))

    return score


def spearman(first: Floats, second: Floats) -> Score:
    """Score the correlation of ranks, which is 0 if one side is constant."""
    places = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
    totals = [*map(_totals, places)]

    def score(weights: Floats) -> Floats:
        counts, middle = [each(weights) for each in totals], weights.sum(1, keepdims=True) / 2
        a, b = ((n.cumsum(1) - n / 2 - middle)[:, at] for n, at in zip(counts, places, strict=True))
        norms = np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1))
        return (weights * a * b).sum(1) / norms.clip(1e-300)

    return score


class ConfusionScores:
    """The scores that follow from true and predicted classes. Each of its methods is a `Score`."""

    def __init__(self, truth: Ints, predicted: Ints, n_classes: int, positive: int) -> None:
        self._positive, self.accuracy = positive, mean(truth == predicted)
        self._hits = _totals(truth, truth == predicted, n_classes)
        self._true, self._predicted = (
            _totals(each, None, n_classes) for each in (truth, predicted)
        )

    def by_class(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each class's precision, recall and size. A share of nothing is 0."""
        hits, sizes = self._hits(weights), self._true(weights)
        return hits / self._predicted(weights).clip(1e-300), hits / sizes.clip(1e-300), sizes

    def balanced_accuracy(self, weights: Floats) -> Floats:
        return np.nanmean(_ratio(self._hits(weights), self._true(weights)), axis=1)

    def macro_f1(self, weights: Floats) -> Floats:
        return np.nanmean(self._f1s(weights), axis=1)

    def precision(self, weights: Floats) -> Floats:
        return self.by_class(weights)[0][:, self._positive]

    def recall(self, weights: Floats) -> Floats:
        return self.by_class(weights)[1][:, self._positive]

    def f1(self, weights: Floats) -> Floats:
        return np.nan_to_num(self._f1s(weights)[:, self._positive])

    def _f1s(self, weights: Floats) -> Floats:
        return _ratio(2 * self._hits(weights), self._true(weights) + self._predicted(weights))


def _totals(codes: Ints, counts: Bools | None = None, size: int = 0) -> Callable[[Floats], Floats]:
    """Make a function that sums, for each code, the weights of the examples that count."""
    rows = np.arange(len(codes)) if counts is None else np.flatnonzero(counts)
    shape = len(codes), size or codes.max() + 1
    members = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape)
    return lambda weights: weights @ members


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)
