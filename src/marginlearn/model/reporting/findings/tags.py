"""The parts of a page on predicted tags."""

from dataclasses import replace
from functools import partial

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import counted
from marginlearn.compute._threads import row_blocks
from marginlearn.model.reporting.findings.labels import label_scores, rejection
from marginlearn.model.reporting.findings.learning import feature_weights
from marginlearn.model.reporting.findings.scored import COLOURS, LISTED, MAPPED, Scored
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.report import _findings as shown

_TICKS = "A tick marks one with the same tags, and a cross one with none in common."
_LISTED_TAGS = 8  # of a row's missed ones, and of its wrong ones
_BLOCK_CHANCES = 2**23


def with_parts(page: shown.Findings, scored: Scored) -> shown.Findings:
    pipeline, own, given = scored.pipeline, scored.items.tags, scored.evaluation.predictions
    assert own is not None
    assert pipeline.gallery.tags is not None
    names = np.union1d(given.names, own.names)
    n_errors = (own.among(names).marks != given.among(names).marks).sum(axis=1)
    thresholds = pipeline.tag_calibrator.thresholds(given.names)
    confidence = _confidence(scored)
    worst = np.lexsort([-confidence, -n_errors])[: min(LISTED, np.count_nonzero(n_errors))]
    return replace(
        page,
        sample=_sample(scored, own),
        searches=scored.searches(partial(_matches, own, pipeline.gallery.tags), _TICKS),
        label_scores=label_scores(scored, "tag", dict(zip(given.names, thresholds, strict=True))),
        mistagged=[_mistagged(scored, own, row) for row in worst],
        rejection=rejection(scored, n_errors == 0, confidence),
        weights=feature_weights(scored, of_predictions=True),
    )


def _tags_of(sets: TagSets, row: int) -> set[str]:
    return set(sets.names[sets.marks[[row]].indices])


def _matches(own: TagSets, stored: TagSets, row: int, other: int) -> bool | None:
    first, second = _tags_of(own, row), _tags_of(stored, other)
    return True if first == second else None if first & second else False


def _confidence(scored: Scored) -> Floats:
    """Return each row's chance that no tag is wrong or missing, as ``predict`` does."""
    n_tags, parts = len(scored.evaluation.predictions.names), []
    for block in row_blocks(len(scored.items), 1 + _BLOCK_CHANCES // n_tags):
        tags, chances = scored.pipeline.predict_tags(scored.items.vectors[block])
        parts.append(tags.chance_of_all_right(chances))
    return np.concatenate(parts)


def _mistagged(scored: Scored, own: TagSets, row: int) -> shown.Mistagged:
    given, chances = scored.pipeline.predict_tags(scored.items.vectors[[row]])
    chance = dict(zip(given.names, chances[0].tolist(), strict=True))
    true, found = _tags_of(own, row), _tags_of(given, 0)
    missed, wrong = (
        {name: chance.get(name) for name in sorted(names)[:_LISTED_TAGS]}
        for names in (true - found, found - true)
    )
    n_others = len(true ^ found) - len(missed) - len(wrong)
    return shown.Mistagged(scored.catalog.add(scored.items, row), missed, wrong, n_others)


def _sample(scored: Scored, own: TagSets) -> shown.Sample | None:
    """Map rows with a common tag. The rarest of these, which says most, gives a row its colour."""
    common = np.argsort(-own.sizes, kind="stable")[:COLOURS][::-1]
    marks = own.marks[:, common].toarray()
    if not len(rows := scored.random.permutation(np.flatnonzero(marks.any(axis=1)))[:MAPPED]):
        return None
    caption = f"{counted(len(rows), 'scored row')}, each coloured by the rarest of its tags"
    if len(common) < len(own.names):
        caption += f" among the {len(common)} commonest"
    return scored.sample(
        rows, f"{caption}.", own.names[common[marks[rows].argmax(axis=1)]].tolist()
    )
