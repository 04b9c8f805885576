"""Gather what the report on a linker shows."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.linking._explaining import parts_of
from marginlearn.linking._graph import are_among
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._sample import Labelled
from marginlearn.linking._state import State
from marginlearn.report._links import DoubtfulPair, FieldWeight, LinkFindings, PrecisionRecall

_DOUBTFUL, _WEIGHED = 20, 2000


def findings_of(
    state: State,
    test: Labelled | None,
    summary: dict[str, Any],
    threshold: float,
    jobs: Jobs,
) -> LinkFindings:
    dataset, scores = state.dataset(jobs), state.scores(jobs)
    probabilities, ends = scores.probabilities, scores.candidates.ends
    if test is None or test.same.all() or not test.same.any():
        curve = _curve(probabilities, probabilities, threshold, is_measured=False)
    else:
        tested = scores.of_pairs(dataset.record_of[test.ends], jobs)
        curve = _curve(tested, test.same, threshold, is_measured=True)

    is_link = probabilities >= threshold
    links = np.flatnonzero(is_link)[:: is_link.sum() // _WEIGHED + 1]
    misses = _highest(np.where(is_link, -np.inf, probabilities), min(max(len(links), 50), _WEIGHED))
    weights = []
    if len(links) and len(misses):
        of_links, of_misses = (parts_of(scores, ends[:, each]).mean(0) for each in (links, misses))
        kinds = [each.kind if each.left and each.right else None for each in state.layout.fields]
        named = zip(state.layout.field_names, kinds, of_links - of_misses, strict=False)
        weights = sorted((FieldWeight(*each) for each in named), key=lambda each: -each.weight)

    is_known = are_among(ends, dataset.record_of[state.pairs.labelled.ends])
    doubtful = _highest(np.where(is_known, -np.inf, -np.abs(probabilities - threshold)), _DOUBTFUL)
    doubtful = doubtful[np.abs(probabilities[doubtful] - 0.5) < 0.49]
    doubtful = doubtful[np.argsort(-probabilities[doubtful], kind="stable")]
    rows = dataset.first_rows[ends[:, doubtful]]
    ids, cells = dataset.ids(rows), dataset.cells(rows)
    pairs = [
        DoubtfulPair(
            str(ids["left"][n]),
            str(ids["right"][n]),
            probabilities[pair],
            [(name, left[n], right[n]) for name, left, right in cells if left[n] or right[n]],
        )
        for n, pair in enumerate(doubtful)
    ]
    return LinkFindings(summary, threshold, curve, weights, pairs)


def _highest(values: Floats, count: int) -> Ints:
    order = np.argsort(-values, kind="stable")[:count]
    return order[np.isfinite(values[order])]


def _curve(
    probabilities: Floats, truth: Floats | Bools, threshold: float, is_measured: bool
) -> PrecisionRecall | None:
    """Trace precision against recall. Without a truth, the probabilities stand for it."""
    if truth.sum() < 1:
        return None
    order = np.argsort(-probabilities, kind="stable")
    ranked, found = probabilities[order], truth[order].cumsum()
    precision, recall = found / np.arange(1, len(found) + 1), found / found[-1]
    last = max(0, int((ranked >= threshold).sum()) - 1)
    end = max(last, int(np.argmax(recall >= 0.999)))
    shown = np.unique(np.append(np.linspace(0, end, 600).round().astype(int), last))
    return PrecisionRecall(
        precision[shown], recall[shown], int(shown.searchsorted(last)), is_measured
    )
