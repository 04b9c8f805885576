"""Find wrong classes, tags and numbers, from out-of-fold predictions.

For classes, several predictors' log-probabilities are summed with weights w. A label is taken to
be the true class or, at a rate e, any other: P(label = c) = (1 − e) p_c + e (1 − p_c) / (C − 1).
Maximum likelihood gives w and e, and Bayes' rule each label's chance of being wrong.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn.data import Encoder
from marginlearn.model._spaces import dense
from marginlearn.model.auditing import out_of_fold
from marginlearn.model.auditing.copies import copies_in
from marginlearn.model.auditing.tags import correct_tags
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.tag_sets import TagSets

FEWEST_ROWS = 3
_TABLE_WIDTH = 64  # An array as narrow as this is treated as a table's columns.
_MOST_SCORES = 2**23  # rows times classes. Past it only the neighbours vote, which is sparse.
_FITTED_SCORES = 2**20
_USUAL_RATE, _RATES, _LARGEST_WEIGHT = 0.05, (0.005, 0.4), 10
_PRIOR_ROWS = 10  # that speak for the usual rate
_TAIL = 0.02  # Numbers are clipped for fitting, one range of the rest beyond these quantiles.


@dataclass(frozen=True)
class LabelErrors:
    scores: Floats  # the chance that a label is wrong, or a residual over the usual one
    suggestions: Any  # the likeliest class or the corrected tags as text, or the predicted number
    differs: Any  # whether that is other than the row's own

    def last(self, count: int) -> "LabelErrors":
        return LabelErrors(*(each[len(each) - count :] for each in vars(self).values()))


def find_label_errors(
    encoder: Encoder, stored: Gallery, seed: int, new: Gallery | None = None
) -> LabelErrors:
    """Score the labels of the stored rows or, if they are given, of ``new`` ones.

    New rows are predicted from the stored rows and from each other. A stored copy of one is left
    out, or the file that a model was fitted on would vouch for itself.
    """
    rows = stored
    if new is not None:
        others = np.flatnonzero(copies_in(new.vectors, stored.vectors) < 0)
        rows = _bare(stored).take(others).joined(_bare(new))
    is_table = encoder.table.is_centred and encoder.table.width > 0
    is_table |= not encoder.is_sparse and encoder.width <= _TABLE_WIDTH
    find = _wrong_classes if rows.numbers is None else _wrong_numbers
    found = (
        find(rows, is_table, seed)
        if rows.tags is None
        else _wrong_tags(rows.vectors, rows.tags, seed)
    )
    return found.last(len(stored if new is None else new))


def _bare(rows: Gallery) -> Gallery:
    """Keep only vectors and what is known of them, since two tables may differ in the rest."""
    ids = np.arange(len(rows))
    return Gallery.of(rows.vectors, ids, rows.labels, {}, numbers=rows.numbers, tags=rows.tags)


def _wrong_tags(vectors: Any, tags: TagSets, seed: int) -> LabelErrors:
    chances, corrected = np.zeros(vectors.shape[0]), tags
    if len(chances) >= FEWEST_ROWS:
        chances, corrected = correct_tags(vectors, tags, seed)
    return LabelErrors(chances, texts := corrected.as_text(), texts != tags.as_text())


def _wrong_classes(rows: Gallery, is_table: bool, seed: int) -> LabelErrors:
    codes, n_classes, each = rows.codes, len(rows.classes), np.arange(len(rows))
    is_alone = rows.class_sizes[codes] == 1
    if n_classes < 2 or len(rows) < FEWEST_ROWS:
        return LabelErrors(np.zeros(len(rows)), rows.labels, np.zeros(len(rows), bool))
    if len(rows) * n_classes > _MOST_SCORES or is_alone.all():
        shares, least = out_of_fold.neighbor_votes(dense(rows.vectors), codes)
        best, rate = shares.argmax(axis=1), _USUAL_RATE
        own = (shares[each, codes] + least / n_classes) / (1 + least)
    else:
        scores = out_of_fold.class_scores(rows.vectors, codes, is_table, seed)
        drawn = np.random.default_rng(seed).permutation(np.flatnonzero(~is_alone))
        drawn = drawn[: max(1000, _FITTED_SCORES // n_classes)]
        weights, rate = _fit_blend(scores[drawn].astype(np.float64), codes[drawn])
        shares = softmax((scores @ weights.astype(np.float32)).astype(np.float64), axis=1)
        best, own = shares.argmax(axis=1), shares[each, codes]
    wrong = rate * (1 - own) / (n_classes - 1)
    chances = wrong / (wrong + (1 - rate) * own)
    # No other row can speak for a class of one. It may be a slip, but ranks below the likely ones.
    chances[is_alone] = np.minimum(chances, shares[each, best] / 2)[is_alone]
    return LabelErrors(chances, rows.classes[best], best != codes)


def _fit_blend(scores: Floats, codes: Ints) -> tuple[Floats, float]:
    """Return the predictors' weights and the rate of wrong labels."""
    (n_rows, n_classes, n_predictors), rows = scores.shape, np.arange(len(codes))
    even = np.full(n_predictors, 1 / n_predictors)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        weights, rate = parameters[:-1], parameters[-1]
        shares = softmax(scores @ weights, axis=1)
        own, stray = shares[rows, codes], rate / (n_classes - 1)
        likelihoods = (1 - rate - stray) * own + stray
        slopes = scores[rows, codes] - np.einsum("nc,ncp->np", shares, scores)
        by_weights = ((1 - rate - stray) * own / likelihoods) @ slopes
        by_rate = np.sum(((1 - own) / (n_classes - 1) - own) / likelihoods)
        # Weak priors, for few rows.
        prior = _PRIOR_ROWS * (_USUAL_RATE * np.log(rate) + (1 - _USUAL_RATE) * np.log1p(-rate))
        prior -= np.square(weights - even).sum() / 2
        by_rate += _PRIOR_ROWS * (_USUAL_RATE - rate) / (rate * (1 - rate))
        gradient = np.append(by_weights - (weights - even), by_rate)
        return -(np.log(likelihoods).sum() + prior) / n_rows, -gradient / n_rows

    bounds = [(0, _LARGEST_WEIGHT)] * n_predictors + [_RATES]
    found = minimize(loss_and_gradient, np.append(even, _USUAL_RATE), jac=True, bounds=bounds).x
    return found[:-1], float(found[-1])


def _wrong_numbers(rows: Gallery, is_table: bool, seed: int) -> LabelErrors:
    numbers = rows.targets * (unit := power_of_two_scale(np.abs(rows.targets).max()))
    if len(rows) < FEWEST_ROWS or not np.ptp(numbers):
        return LabelErrors(np.zeros(len(rows)), rows.targets, np.zeros(len(rows), bool))
    # A number that is a thousand times too large would make all of its neighbours look wrong.
    low, high = (
        np.quantile(numbers, _TAIL, method="higher"),
        np.quantile(numbers, 1 - _TAIL, method="lower"),
    )
    clipped = numbers.clip(2 * low - high, 2 * high - low) if low < high else numbers
    predictions = out_of_fold.number_predictions(rows.vectors, clipped, is_table, seed)
    usual = Intervals.fit(predictions, clipped).spread(predictions)
    return LabelErrors(
        abs(numbers - predictions) / usual, predictions / unit, np.ones(len(rows), bool)
    )
