"""List the rows whose class is likely wrong, by the code of ``audit``."""

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn.model._spaces import dense
from marginlearn.model.auditing.copies import copies_in, stacked
from marginlearn.model.auditing.labels import find_label_errors
from marginlearn.model.reporting.findings.scored import LISTED, Scored
from marginlearn.model.state.gallery import Gallery
from marginlearn.report import _findings as shown

_CHECKED_ROWS = 20_000
_LEAST_CHANCE = 0.1


def suspects(scored: Scored) -> shown.Suspects | None:
    """Check the stored and the scored rows together, as ``audit`` does when it is given data."""
    stored, items = scored.pipeline.gallery, scored.items
    new = _drawn(scored, np.arange(len(items)))
    # A stored copy of a scored row would vouch for it.
    old = _drawn(scored, np.flatnonzero(copies_in(items.vectors[new], stored.vectors) < 0))
    rows = np.append(old, new)
    labels = np.append(stored.classes[stored.codes[old]], items.classes[items.codes[new]])
    both = Gallery.of(stacked(stored.vectors[old], items.vectors[new]), rows, labels, {})
    found = find_label_errors(scored.pipeline.encoder, both, scored.seed)
    likely = np.flatnonzero(found.differs & (found.scores > _LEAST_CHANCE))

    def item(place: int) -> int:
        return scored.catalog.add(stored if place < len(old) else items, rows[place])

    listed = []
    for place in likely[np.argsort(-found.scores[likely], kind="stable")][:LISTED]:
        members = np.flatnonzero(labels == found.suggestions[place])
        offsets = dense(both.vectors[members]) - dense(both.vectors[[place]])
        witness = members[np.square(offsets).sum(axis=1).argmin()]
        source = "stored row" if place < len(old) else "scored row"
        listed.append(shown.Suspect(item(place), source, found.scores[place], item(witness)))
    return shown.Suspects(listed, len(likely), len(rows), _LEAST_CHANCE) if listed else None


def _drawn(scored: Scored, rows: Ints) -> Ints:
    return np.sort(scored.random.permutation(rows)[:_CHECKED_ROWS])
