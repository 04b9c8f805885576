"""The parts of a page on pairs, whether they are labelled or drawn from classes."""

from dataclasses import replace

import numpy as np

from marginlearn._base.arrays import Bools, Ints
from marginlearn._base.errors import counted
from marginlearn.distances._vectors import distances_between
from marginlearn.model._spaces import Spaces
from marginlearn.model.reporting.findings.learning import feature_weights
from marginlearn.model.reporting.findings.scored import MAPPED, Scored
from marginlearn.report import _findings as shown

TICKS = "A tick marks one that is known to match, and a cross one that is known not to."


def with_parts(page: shown.Findings, scored: Scored) -> shown.Findings:
    if (labelled := scored.evaluation.supervision.labelled_pairs()) is None:
        return page
    pairs, similar = labelled
    known = dict(zip(map(frozenset, pairs.tolist()), similar.tolist(), strict=True))
    return replace(
        page,
        sample=_sample(scored, pairs, similar),
        searches=scored.searches(
            lambda *pair: known.get(frozenset(pair)), TICKS, np.unique(pairs[similar, 0])
        ),
        distances=pair_distances(scored, scored.spaces, pairs, similar),
        weights=feature_weights(scored, of_predictions=False),
    )


def pair_distances(
    scored: Scored, spaces: Spaces, pairs: Ints, similar: Bools
) -> dict[str, shown.PairDistances]:
    """Measure pairs on each side. Without pairs of both kinds there is nothing to compare."""
    if similar.all() or not similar.any():
        return {}
    calibration, sides = scored.pipeline.calibration, scored.sides
    thresholds = [calibration.baseline_threshold, calibration.threshold] if calibration else []
    found = {}
    for place, side in enumerate(sides, -len(sides)):
        distances = distances_between(spaces[place], pairs)
        threshold = thresholds[place] if thresholds else None
        found[side] = shown.PairDistances(distances[similar], distances[~similar], threshold)
    return found


def _sample(scored: Scored, pairs: Ints, similar: Bools) -> shown.Sample:
    drawn = [scored.random.permutation(pairs[kind])[: MAPPED // 4] for kind in (similar, ~similar)]
    rows, places = np.unique(np.vstack(drawn), return_inverse=True)
    caption = f"{counted(len(rows), 'item')} of the scored pairs. Lines join those labelled alike."
    return scored.sample(rows, caption, links=places.reshape(-1, 2)[: len(drawn[0])])
