"""Fit a logistic regression to pairs of which few or none are labelled, by self-training.

Each round labels the pairs with the present weights, corrects those labels by something that the
weights do not know, and fits the weights to them. Between two tables, the correction is the
competition among a record's candidates. In one table, where a record may have any number of
duplicates, it moves the boundary to the gap between the scores of matches and of the rest. Where
fields are many, a discriminant on which of them agree has a say as well.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.special import expit

from marginlearn._base.arrays import Floats
from marginlearn.linking._discriminant import Agreement
from marginlearn.linking._features import INTERCEPT, Feature
from marginlearn.linking._logistic import Design, Prior, fit_logistic
from marginlearn.linking._rivals import Competition, Multiplicity
from marginlearn.linking._sample import Sample

_ROUNDS = 10
_SHARPNESS = 1.2  # It pushes the boundary away from where pairs are dense.
_MOST_MATCHES = 1000  # that unlabelled pairs count for, so that the prior and the labels still do
_PRECISION, _INTERCEPT_PRECISION = 2.0, 0.1
_HOPELESS = -10  # log odds, below which a pair has no say
_CERTAIN = 20
_OPINION, _MOST_OPINION = 0.5, 5  # the discriminant's weight, and the bound on its log odds

_STEP, _BANDWIDTH, _DEPTH = 0.25, 0.5, 0.25
_PROMINENCE, _HIGHEST_GAP, _GAP_SPREAD = 1.5, 4, 4
# A lower mode is of related records, such as a household's, unless nearly all fields agree.
_LOWEST_MODE, _HIGH_AGREEMENT = -1.5, 0.85


def self_train(
    sample: Sample, features: Sequence[Feature], labels: Floats, mean: Floats
) -> tuple[Floats, Multiplicity]:
    """Return the weights, and the multiplicity of matches. Unknown labels are NaN."""
    graph, X, is_known = sample.graph, sample.features, ~np.isnan(labels)
    precision = np.where(np.arange(len(mean)) == INTERCEPT, _INTERCEPT_PRECISION, _PRECISION)
    w, multiplicity, agreement = mean.copy(), Multiplicity.initial(), Agreement.of(X, features)
    agreeing = agreement.mean[sample.is_typical]
    for number in range(_ROUNDS):
        own = (X @ w.astype(X.dtype)).astype(float)
        if graph.is_one_table:
            w[INTERCEPT] -= (shift := gap_in(own[sample.is_typical], agreeing))
            logits, mean = own - shift, mean if number else w.copy()
        else:
            obeyed = np.where(is_known, _CERTAIN * (2 * labels - 1), own)
            logits = own + Competition.of(graph, obeyed, multiplicity).of_pairs
        y = np.where(is_known, labels, expit(_SHARPNESS * logits))
        if not graph.is_one_table:
            multiplicity = Multiplicity.fit(graph, y, sample.is_drawn)

        is_near = sample.is_typical & (np.maximum(own, logits) > _HOPELESS)
        rows = np.flatnonzero(is_known | is_near)
        opinion = _OPINION * agreement.log_odds(rows, y[rows]).clip(-_MOST_OPINION, _MOST_OPINION)
        # It may reorder the doubtful pairs, but not lower them all: few matches would dwindle away.
        doubt = y[rows] * (1 - y[rows])
        opinion -= min(0, doubt @ opinion / (doubt.sum() + 1e-9))
        y = np.where(is_known[rows], labels[rows], expit(_SHARPNESS * logits[rows] + opinion))
        weights = np.where(is_known[rows], 1, min(1, _MOST_MATCHES / (y.sum() + 1)))
        w = fit_logistic(Design(X[rows].astype(float)), y, weights, Prior(mean, precision), w, 2)
    return w, multiplicity


def gap_in(logits: Floats, agreement: Floats) -> float:
    """Find where scores are sparsest below a mode of matches, or return 0 if there is none."""
    grid = np.arange(-20, 20, _STEP)
    counts = np.histogram(logits.clip(grid[0]), np.append(grid - _STEP / 2, np.inf))[0]
    width = _BANDWIDTH / _STEP
    # Scaled so that, as for a count, the variance is the mean. Its root has a deviation of ½.
    density = gaussian_filter1d(2 * np.sqrt(np.pi) * width * counts, width, mode="constant")
    density[0] = density.max() + 10  # Beyond the candidates lie all other pairs.
    gaps = find_peaks(-np.sqrt(density), prominence=_PROMINENCE)[0]
    costs = np.full(len(grid), np.inf)
    for gap, end in pairwise([*gaps, None]):
        mode = gap + density[gap:end].argmax()
        # Matches have shallow gaps of their own, as between those that moved house and the rest.
        is_clear = grid[gap] <= 0 or density[gap] < _DEPTH * density[mode]
        typical = agreement[np.abs(logits - grid[mode]) < _BANDWIDTH]
        are_matches = grid[mode] >= _LOWEST_MODE or (end is None and typical.sum() > _HIGH_AGREEMENT * len(typical))
        if is_clear and are_matches and grid[gap] <= _HIGHEST_GAP:
            distances = grid[gap:mode] / _GAP_SPREAD
            costs[gap:mode] = np.log(density[gap:mode] + 2) + distances**2 / 2
    return float(grid[costs.argmin()]) if np.isfinite(costs).any() else 0.0
