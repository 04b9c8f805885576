"""Decide which rows of two tables are linked."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.linking._candidates import N_CANDIDATES
from marginlearn.linking._graph import Graph, are_among, spread
from marginlearn.linking._sample import Labelled


class Links(NamedTuple):
    rows: Ints  # a left one and a right one
    probabilities: Floats

    def take(self, some: Ints | Bools) -> "Links":
        return Links(self.rows[:, some], self.probabilities[some])


def links_of(
    candidates: Graph,
    probabilities: Floats,
    record_of: Ints,
    labelled: Labelled,
    threshold: float,
    one_to_one: bool,
) -> Links:
    """Link the candidates that reach the threshold, and obey the labels."""
    is_link = probabilities >= threshold
    rows, origins, is_cut = _rows_of(candidates.ends[:, is_link], record_of)
    if is_cut and not one_to_one:
        warnings.warn(
            f"Both tables repeat some record more than {N_CANDIDATES} times, and each such row is "
            "linked to only some of its matches; remove the repeats to get them all.",
            stacklevel=4,
        )
    links = Links(rows, probabilities[is_link][origins])
    links, known = links.take(~are_among(rows, labelled.ends)), labelled.ends[:, labelled.same]
    if one_to_one and len(np.unique(known)) < known.size:
        warnings.warn(
            "The labelled pairs give some record several matches. They are obeyed, so the links "
            "are not one to one; correct the labels if they should be.",
            stacklevel=4,
        )
    if one_to_one:
        links = links.take(~np.isin(links.rows[0], known) & ~np.isin(links.rows[1], known))
        links = links.take(assign(links.rows, links.probabilities - threshold))
    links = Links(
        np.hstack([known, links.rows]), np.append(np.ones(known.shape[1]), links.probabilities)
    )
    return links.take(np.lexsort((links.rows[1], -links.probabilities, links.rows[0])))


def _rows_of(ends: Ints, record_of: Ints) -> tuple[Ints, Ints, bool]:
    """Pair the rows of linked records, and tell each pair's link and whether any were left out.

    Where both records stand for many rows, each row of the larger group gets a few of the other.
    """
    order, sizes = np.argsort(record_of, kind="stable"), np.bincount(record_of)
    starts, larger, smaller = sizes.cumsum() - sizes, sizes[ends].max(0), sizes[ends].min(0)
    links, steps = spread(larger * np.minimum(smaller, N_CANDIDATES))
    shift, place = np.divmod(steps, larger[links])
    places = np.stack([place, (place + shift) % smaller[links]])
    places = np.where(sizes[ends[0, links]] == larger[links], places, places[::-1])
    return order[starts[ends[:, links]] + places], links, bool((smaller > N_CANDIDATES).any())


def assign(rows: Ints, gains: Floats) -> Bools:
    """Choose the pairs with the highest sum of gains, so that no row is in two of them."""
    is_chosen = (np.bincount(rows.ravel())[rows] == 1).all(axis=0)
    if (contested := np.flatnonzero(~is_chosen)).size:
        left, right = (np.unique(each, return_inverse=True)[1] for each in rows[:, contested])
        n_left, n_right = left.max() + 1, right.max() + 1
        # Each left row may also take a partner of its own, which stands for none.
        places = np.hstack([[left, right], np.arange(n_left) + np.array([[0], [n_right]])])
        costs = np.append(2 - 1e-9 - gains[contested], np.full(n_left, 2))
        found = min_weight_full_bipartite_matching(csr_array((costs, places.astype(np.int32))))
        is_chosen[contested] = found[1][left] == right
    return is_chosen
