"""Score a linker's own decisions on test pairs. It is not told its labels for that."""

import warnings
from typing import Any

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import counted
from marginlearn.linking._graph import are_among, components
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._sample import Labelled
from marginlearn.linking._state import State


def evaluate(
    state: State, test: Labelled | Ints, threshold: float, one_to_one: bool, jobs: Jobs
) -> dict[str, Any]:
    """Return the precision, recall and F1, on labelled pairs or on all pairs of listed rows.

    Matches alone could show no wrong link, so they are taken to be all that their records have.
    """
    if not isinstance(test, Labelled):
        found, truth = (
            state.entities(Labelled.none(), threshold, jobs).numbers[test >= 0],
            test[test >= 0],
        )
        return _scores(*map(n_pairs_in, (found * len(test) + truth, found, truth)))
    known = state.pairs.labelled
    if n_seen := int(are_among(test.ends, known.ends).sum()):
        warnings.warn(
            f"{counted(n_seen, 'test pair')} of {len(test.same):,} had labels to learn from, so "
            "the score may flatter; keep the two sets apart.",
            stacklevel=3,
        )
    if len(state.tables) == 1:
        entities = state.entities(Labelled.none(), threshold, jobs).numbers
        is_linked = entities[test.ends[0]] == entities[test.ends[1]]
        n_unlisted = _unlisted_in_entities(entities, test, known) if test.same.all() else 0
    else:
        rows = state.links(Labelled.none(), threshold, one_to_one, jobs).rows
        is_linked = are_among(test.ends, rows)
        is_listed = are_among(rows, test.plus(known.take(known.same)).ends)
        n_unlisted = (np.isin(rows, test.ends).any(axis=0) & ~is_listed).sum() * test.same.all()
    n_linked = int(is_linked.sum() + n_unlisted)
    return _scores(int((is_linked & test.same).sum()), n_linked, int(test.same.sum()))


def _scores(n_right: int, n_linked: int, n_same: int) -> dict[str, Any]:
    return {
        "precision": n_right / n_linked if n_linked else np.nan,
        "recall": n_right / n_same if n_same else np.nan,
        "f1": 2 * n_right / (n_linked + n_same) if n_linked + n_same else np.nan,
    }


def _unlisted_in_entities(entities: Ints, test: Labelled, known: Labelled) -> int:
    """Count the pairs in one entity that hold a tested row, and that no listed matches join."""
    truth = components(test.plus(known.take(known.same)).ends, len(entities))
    is_untested = ~np.isin(np.arange(len(entities)), test.ends)
    both = entities * len(entities) + truth
    n_wrong = n_pairs_in(entities) - n_pairs_in(both)
    return n_wrong - n_pairs_in(entities[is_untested]) + n_pairs_in(both[is_untested])


def n_pairs_in(clusters: Ints) -> int:
    sizes = np.unique(clusters, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())
