"""Each kind of supervision, as the batches that the one training loop asks for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.deep._sampling.balanced import ClassBalancedSampler
from marginlearn.deep._sampling.base import some_of
from marginlearn.deep._sampling.hard import HardTripletSampler
from marginlearn.deep._sampling.magnet import MagnetSampler
from marginlearn.deep._sampling.reservoir import ReservoirTripletSampler

Embed: TypeAlias = Callable[[Ints], Floats]
Random: TypeAlias = np.random.Generator


class Step(NamedTuple):
    rows: Ints
    labels: Any = None
    hints: dict[str, Any] = {}  # noqa: RUF012  (the loss's keywords; never changed)


@dataclass(frozen=True)
class Feed:
    """Just after ``refresh``, a feed's whole state follows from the weights and ``memory``."""

    draw: Callable[[Random], Step]
    period: int | None = None  # steps between refreshes
    refresh: Callable[[Embed, Random], None] = lambda embed, random: None
    record: Callable[[Any], None] = lambda loss: None
    memory: Floats = field(default_factory=lambda: np.empty(0))


def balanced(rows: Ints, classes: Ints, batch_size: int, per_class: int) -> Feed:
    sampler = ClassBalancedSampler(classes[rows], batch_size, per_class)

    def draw(random: Random) -> Step:
        chosen = rows[sampler._draw(random)]
        return Step(chosen, classes[chosen])

    return Feed(draw)


def mined(rows: Ints, classes: Ints, batch_size: int, period: int) -> Feed:
    """The loss gets the hard triplets' rows with their labels, and so finds more among them."""
    sampler = HardTripletSampler(classes[rows], batch_size // 3)

    def draw(random: Random) -> Step:
        chosen = rows[np.unique(sampler._draw(random))]
        return Step(chosen, classes[chosen])

    return Feed(draw, period, lambda embed, random: sampler.update(embed(rows)))


def neighborhoods(
    rows: Ints, classes: Ints, batch_size: int, per_cluster: int, n_clusters: int, period: int
) -> Feed:
    sampler = MagnetSampler(
        classes[rows], n_clusters, max(2, batch_size // per_cluster), per_cluster
    )
    latest = rows

    def draw(random: Random) -> Step:
        nonlocal latest
        latest = sampler._draw(random)
        return Step(rows[latest], classes[rows[latest]], {"clusters": sampler.clusters[latest]})

    return Feed(
        draw,
        period,
        lambda embed, random: sampler.update(embed(rows)),
        lambda loss: sampler.record(latest, loss.row_losses),
        sampler._losses,
    )


def given_triplets(triplets: Ints, batch_size: int) -> Feed:
    numbers = np.arange(len(triplets))
    return Feed(lambda random: _tuple_step(triplets[some_of(numbers, batch_size // 3, random)]))


def given_pairs(pairs: Ints, similar: Bools, batch_size: int) -> Feed:
    """As many similar pairs as dissimilar ones, however rare either are."""
    kinds = np.flatnonzero(similar), np.flatnonzero(~similar)
    count = min(batch_size // 4, max(map(len, kinds)))

    def draw(random: Random) -> Step:
        numbers = [np.resize(some_of(kind, count, random), count) for kind in kinds]
        return _tuple_step(np.hstack([pairs[each] for each in numbers]))

    return Feed(draw)


def graded_pairs(pairs: Ints, grades: Floats, batch_size: int) -> Feed:
    numbers = np.arange(len(pairs))

    def draw(random: Random) -> Step:
        chosen = some_of(numbers, batch_size // 2, random)
        return _tuple_step(pairs[chosen], grades[chosen])

    return Feed(draw)


def triplets_of_pairs(pairs: Ints, grades: Floats, batch_size: int) -> Feed:
    """Two pairs that share a row, and differ in grade, make a triplet."""
    anchors, partners = np.concatenate([pairs, pairs[:, ::-1]]).T
    # Sorted by anchor and then by grade, the lower partners of each entry are a run before it.
    keys = anchors * len(pairs) + np.tile(np.unique(grades, return_inverse=True)[1], 2)
    order = np.argsort(keys, kind="stable")
    anchors, partners, keys = anchors[order], partners[order], keys[order]
    starts, stops = np.searchsorted(anchors, anchors), np.searchsorted(keys, keys)
    if not len(usable := np.flatnonzero(stops > starts)):
        raise InputError(
            "No row has both a more and a less similar partner, so no triplet can be formed; "
            "use loss='contrastive' or 'cosent', which learn from pairs."
        )

    def draw(random: Random) -> Step:
        closer = some_of(usable, batch_size // 3, random)
        farther = random.integers(starts[closer], stops[closer])
        return _tuple_step(np.column_stack([anchors[closer], *partners[[closer, farther]]]))

    return Feed(draw)


def by_relevance(
    pairs: Ints, scores: Floats, categories: Ints, batch_size: int, share: float, period: int
) -> Feed:
    """Deep Ranking's sampler, with every item streamed through it anew at each refresh."""
    both, n_rows = np.concatenate([pairs, pairs[:, ::-1]]), len(categories)
    both, firsts = np.unique(both, axis=0, return_index=True)
    matrix = sparse.csr_array((np.tile(scores, 2)[firsts], both.T), (n_rows, n_rows))
    totals, of_query = matrix.sum(axis=1), np.zeros(n_rows)

    def relevance(query: int, items: list[int]) -> Floats:
        entries = slice(*matrix.indptr[query : query + 2])
        of_query[matrix.indices[entries]] = matrix.data[entries]
        found = of_query[items]
        of_query[matrix.indices[entries]] = 0
        return found

    sampler = ReservoirTripletSampler(relevance)

    def refresh(embed: Embed, random: Random) -> None:
        nonlocal sampler
        seed = int(random.integers(2**31))
        sampler = ReservoirTripletSampler(relevance, out_of_category=share, random_state=seed)
        for row in np.unique(both).tolist():
            sampler.add(row, categories[row], totals[row])

    def draw(random: Random) -> Step:
        if not (found := [each for _ in range(batch_size // 3) if (each := sampler.draw())]):
            raise InputError(
                "No triplet can be formed: an item needs a relevant one in its category, and a "
                "less relevant one or another category."
            )
        return _tuple_step(np.array(found))

    return Feed(draw, period, refresh)


def _tuple_step(tuples: Ints, grades: Floats | None = None) -> Step:
    """Each column of ``tuples`` becomes one entry of ``indices_tuple``, as places in the batch."""
    places = np.arange(tuples.size).reshape(tuples.T.shape)
    return Step(tuples.T.ravel(), grades, {"indices_tuple": tuple(places)})
