"""The parts of a page on predicted classes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Ints
from marginlearn._base.errors import counted
from marginlearn.evaluation._sampling import draw_partners
from marginlearn.model._spaces import Spaces, dense
from marginlearn.model.reporting.findings.catalog import label_of
from marginlearn.model.reporting.findings.label_errors import suspects
from marginlearn.model.reporting.findings.labels import label_scores, rejection
from marginlearn.model.reporting.findings.learning import feature_weights
from marginlearn.model.reporting.findings.pairs import TICKS, pair_distances
from marginlearn.model.reporting.findings.scored import COLOURS, LISTED, MAPPED, Scored
from marginlearn.report import _findings as shown

_PAIRED_ROWS, _PARTNERS = 2000, 5


def with_parts(page: shown.Findings, scored: Scored) -> shown.Findings:
    items, stored = scored.items, scored.pipeline.gallery
    codes, probabilities = scored.pipeline.predict(items.vectors)
    return replace(
        page,
        sample=_sample(scored),
        searches=scored.searches(lambda a, b: label_of(items, a) == label_of(stored, b), TICKS),
        distances=_distances(scored),
        label_scores=label_scores(scored, "class"),
        confusions=_confusions(scored),
        rejection=rejection(scored, stored.classes[codes] == items.labels, probabilities.of(codes)),
        suspects=suspects(scored),
        weights=feature_weights(scored, of_predictions=False),
    )


def _sample(scored: Scored) -> shown.Sample:
    items = scored.items
    classes = scored.random.permutation(len(items.classes))[:COLOURS]
    rows = scored.random.permutation(np.flatnonzero(np.isin(items.codes, classes)))[:MAPPED]
    caption = counted(len(rows), "scored row")
    if len(classes) < len(items.classes):
        caption += f", of {len(classes)} classes drawn at random from {len(items.classes):,}"
    return scored.sample(rows, f"{caption}.", items.classes[items.codes[rows]].tolist())


def _distances(scored: Scored) -> dict[str, shown.PairDistances]:
    (pairs, similar), spaces = _drawn_pairs(scored, scored.items.codes), scored.spaces
    if similar.all() or not similar.any():  # No two scored rows are of a class, or all are.
        stored = scored.pipeline.gallery
        labels = np.concatenate([each.classes[each.codes] for each in (scored.items, stored)])
        pairs, similar = _drawn_pairs(scored, pd.factorize(labels)[0])
        sides = zip(scored.spaces, scored.pipeline.spaces, strict=True)
        spaces = Spaces(*(np.vstack([own, dense(others)]) for own, others in sides))
    return pair_distances(scored, spaces, pairs, similar)


def _drawn_pairs(scored: Scored, codes: Ints) -> tuple[Ints, Bools]:
    """Draw pairs of a scored row and any other of those that ``codes`` describes."""
    rows, pool = scored.random.permutation(len(scored.items))[:_PAIRED_ROWS], np.arange(len(codes))
    partners = [
        draw_partners(rows, pool, codes, same, _PARTNERS, scored.random) for same in (True, False)
    ]
    pairs = np.column_stack([np.tile(np.repeat(rows, _PARTNERS), 2), np.ravel(partners)])
    pairs = pairs[pairs[:, 1] >= 0]
    return pairs, np.equal(*codes[pairs.T])


def _confusions(scored: Scored) -> list[shown.Confusion]:
    answers = scored.pipeline.gallery.classes[scored.evaluation.predictions]
    frame = pd.DataFrame({"truth": scored.items.labels, "prediction": answers})
    sizes, wrong = frame["truth"].value_counts(), frame[frame["truth"] != frame["prediction"]]
    groups = sorted(wrong.groupby(["truth", "prediction"]).groups.items(), key=lambda g: -len(g[1]))
    return [
        shown.Confusion(
            truth, answer, len(rows), sizes[truth], scored.catalog.add(scored.items, rows[0])
        )
        for (truth, answer), rows in groups[:LISTED]
    ]
