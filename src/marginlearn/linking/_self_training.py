"""Fit a logistic regression to pairs of which few or none are labelled, by self-training.

Each round labels the pairs with the present weights, corrects those labels by something that the
weights do not know, and fits the weights to them. Between two tables, the correction is the
competition among a record's candidates. In one table, where a record may have any number of
duplicates, it moves the boundary to the gap between the scores of matches and of the rest. Where
fields are many, a discriminant on which of them agree has a say as well.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Bools, Floats
from marginlearn.linking._discriminant import Agreement
from marginlearn.linking._features import INTERCEPT, Feature
from marginlearn.linking._gap import gap_in
from marginlearn.linking._logistic import Design, Prior, fit_logistic
from marginlearn.linking._rivals import Competition, Multiplicity
from marginlearn.linking._sample import Sample

_ROUNDS = 10
_SHARPNESS = 1.2  # It pushes the boundary away from where pairs are dense.
_MOST_MATCHES = 1000  # that unlabelled pairs count for, so that the prior and the labels still do
_PRECISION, _INTERCEPT_PRECISION = 2.0, 0.25
_HOPELESS = -10  # log odds, below which a pair has no say
_CERTAIN = 20
_OPINION, _MOST_OPINION = 0.5, 5  # the discriminant's weight, and the bound on its log odds


def self_train(
    sample: Sample,
    features: Sequence[Feature],
    labels: Floats,
    mean: Floats,
    is_apart: Bools | bool = False,
) -> tuple[Floats, Multiplicity]:
    """Return the weights, and the multiplicity of matches. Unknown labels are NaN.

    ``is_apart`` marks the pairs with a difference that probing has found telling.
    """
    graph, X, is_known = sample.graph, sample.features, ~np.isnan(labels)
    precision = np.where(np.arange(len(mean)) == INTERCEPT, _INTERCEPT_PRECISION, _PRECISION)
    w, multiplicity, agreement = mean.copy(), Multiplicity.initial(), Agreement.of(X, features)
    traits = agreement.mean[sample.is_typical], (is_apart & sample.is_typical)[sample.is_typical]
    for number in range(_ROUNDS):
        own = (X @ w.astype(X.dtype)).astype(float)
        if graph.is_one_table:
            w[INTERCEPT] -= (shift := gap_in(own[sample.is_typical], *traits))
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
