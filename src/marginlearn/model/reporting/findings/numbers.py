"""The parts of a page on predicted numbers."""

import warnings
from dataclasses import replace

import numpy as np

from marginlearn.model.calibration.intervals import USUAL_COVERAGE
from marginlearn.model.reporting import sentences
from marginlearn.model.reporting.findings.learning import feature_weights
from marginlearn.model.reporting.findings.scored import LISTED, Scored
from marginlearn.report import _findings as shown

_PLOTTED = 1500


def with_parts(page: shown.Findings, scored: Scored) -> shown.Findings:
    return replace(
        page,
        searches=scored.searches(lambda row, other: None, ""),
        weights=feature_weights(scored, of_predictions=True),
        regression=_regression(scored),
    )


def _regression(scored: Scored) -> shown.Regression:
    predictor, items = scored.pipeline.predictor, scored.items
    truth, found = items.targets, scored.evaluation.predictions
    intervals = predictor.intervals if predictor else None
    assert intervals is not None
    with warnings.catch_warnings(action="ignore"):  # The page then shows no intervals.
        margins = intervals.reach(USUAL_COVERAGE) * intervals.spread(found)
    errors, rows = abs(truth - found), scored.random.permutation(len(truth))[:_PLOTTED]
    worst = np.argsort(-errors, kind="stable")[:LISTED]
    return shown.Regression(
        truth[rows],
        found[rows],
        margins[rows] if np.isfinite(margins).all() else None,
        USUAL_COVERAGE,
        float(np.mean(errors <= margins)),
        [(scored.catalog.add(items, row), sentences.in_units(found[row])) for row in worst],
    )
