"""What classes and tags share: each one's scores, and accuracy against the share rejected."""

from collections.abc import Mapping

import numpy as np

from marginlearn._base.arrays import Bools, Floats
from marginlearn.model.reporting.findings.scored import Scored
from marginlearn.report import _findings as shown

_LISTED_LABELS = 300
_FEWEST_ROWS, _MOST_REJECTED = 20, 50  # the latter in per cent


def label_scores(
    scored: Scored, noun: str, thresholds: Mapping[str, float] | None = None
) -> shown.LabelScores:
    """List the commonest classes or tags, the lowest F1 first."""
    found = (scored.evaluation.details or {})["per_class"]
    listed = []
    for name in sorted(found, key=lambda name: -found[name]["n"])[:_LISTED_LABELS]:
        precision, recall = np.nan_to_num([found[name]["precision"], found[name]["recall"]])
        f1 = 2 * precision * recall / (precision + recall or 1)
        threshold = (thresholds or {}).get(name)
        listed.append(shown.LabelScore(name, precision, recall, f1, found[name]["n"], threshold))
    return shown.LabelScores(noun, sorted(listed, key=lambda each: each.f1), len(found))


def rejection(scored: Scored, is_right: Bools, confidence: Floats) -> shown.Rejection | None:
    """Find the accuracy of the rows that are kept, as the least sure or the farthest go.

    With few rows, or none wrong, the curve would say nothing.
    """
    n_rows = len(is_right)
    if n_rows < _FEWEST_ROWS or is_right.all() or not is_right.any():
        return None
    n_kept = n_rows - n_rows * np.arange(_MOST_REJECTED + 1) // 100
    distances = scored.pipeline.nearest_distances(scored.items.vectors)
    ties = scored.random.permutation(n_rows)  # A file may be sorted by class.
    surest, nearest = (np.lexsort([ties, each]) for each in (-confidence, distances))
    accuracies = (is_right[order].cumsum()[n_kept - 1] / n_kept for order in (surest, nearest))
    return shown.Rejection(confidence[surest][n_kept - 1], *accuracies)
