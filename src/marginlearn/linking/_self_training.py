"""Fit a logistic regression to pairs of which few or none are labelled, by self-training.

Each round labels the pairs with the present weights, corrects those labels by something that the
weights do not know, and fits the weights to them. Between two tables, the correction is the
competition among a record's candidates. In one table, where a record may have any number of
duplicates, it moves the boundary to the gap between the scores of matches and of the rest.
"""

from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.special import expit

from marginlearn._base.arrays import Floats
from marginlearn.linking._features import INTERCEPT
from marginlearn.linking._logistic import Design, Prior, fit_logistic
from marginlearn.linking._rivals import Competition, Multiplicity
from marginlearn.linking._sample import Sample

_ROUNDS = 10
_SHARPNESS = 1.2  # It pushes the boundary away from where pairs are dense.
_MOST_MATCHES = 1000  # that unlabelled pairs count for, so that the prior and the labels still do
_PRECISION, _INTERCEPT_PRECISION = 2.0, 0.1
_HOPELESS = -10  # log odds, below which a pair has no say
_CERTAIN = 20

_STEP, _BANDWIDTH, _DEPTH = 0.25, 0.5, 0.25
_PROMINENCE, _HIGHEST_GAP, _GAP_SPREAD = 1.5, 4, 4
_LOWEST_MODE = -1.5  # A mode below it is taken to be of related records, such as a household's.


def self_train(sample: Sample, labels: Floats, mean: Floats) -> tuple[Floats, Multiplicity]:
    """Return the weights, and the multiplicity of matches. Unknown labels are NaN."""
    graph, X, is_known = sample.graph, sample.features, ~np.isnan(labels)
    precision = np.where(np.arange(len(mean)) == INTERCEPT, _INTERCEPT_PRECISION, _PRECISION)
    w, multiplicity = mean.copy(), Multiplicity.initial()
    for number in range(_ROUNDS):
        logits = (X @ w.astype(X.dtype)).astype(float)
        if graph.is_one_table:
            shift = gap_in(logits[sample.is_typical])
            w[INTERCEPT] -= shift
            corrected, mean = logits - shift, mean if number else w.copy()
        else:
            obeyed = np.where(is_known, _CERTAIN * (2 * labels - 1), logits)
            corrected = logits + Competition.of(graph, obeyed, multiplicity).of_pairs
        y = np.where(is_known, labels, expit(_SHARPNESS * corrected))
        if not graph.is_one_table:
            multiplicity = Multiplicity.fit(graph, y, sample.is_drawn)
        rows = is_known | (sample.is_typical & (np.maximum(logits, corrected) > _HOPELESS))
        weights = np.where(is_known, 1, min(1, _MOST_MATCHES / (y[rows].sum() + 1)))
        design, prior = Design(X[rows].astype(float)), Prior(mean, precision)
        w = fit_logistic(design, y[rows], weights[rows], prior, w, max_steps=2)
    return w, multiplicity


def gap_in(logits: Floats) -> float:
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
        if is_clear and grid[mode] >= _LOWEST_MODE and grid[gap] <= _HIGHEST_GAP:
            distances = grid[gap:mode] / _GAP_SPREAD
            costs[gap:mode] = np.log(density[gap:mode] + 2) + distances**2 / 2
    return float(grid[costs.argmin()]) if np.isfinite(costs).any() else 0.0
