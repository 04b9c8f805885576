"""Mini-batches for the training loop, from each kind of supervision."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.deep._sampling.balanced import ClassBalancedSampler
from marginlearn.deep._sampling.base import subsample
from marginlearn.deep._sampling.hard import HardTripletSampler
from marginlearn.deep._sampling.magnet import MagnetSampler
from marginlearn.deep._sampling.reservoir import ReservoirTripletSampler

Embed: TypeAlias = Callable[[Ints], Floats]
Random: TypeAlias = np.random.Generator


class MiniBatch(NamedTuple):
    """The rows of one training step, and what the loss is told about them."""

    rows: Ints
    labels: Any = None
    loss_keywords: dict[str, Any] = {}  # noqa: RUF012  (never changed)


@dataclass(frozen=True)
class BatchSource:
    """A sampler as the training loop sees it: it draws batches, and may be refreshed.

    Just after ``refresh``, its whole state follows from the network's weights and ``loss_cache``,
    so a checkpoint written at that step needs nothing else.
    """

    draw: Callable[[Random], MiniBatch]
    refresh_every: int | None = None  # steps between refreshes
    refresh: Callable[[Embed, Random], None] = lambda embed, random: None
    record: Callable[[Any], None] = lambda loss: None
    loss_cache: Floats = field(default_factory=lambda: np.empty(0))


def balanced(rows: Ints, classes: Ints, batch_size: int, per_class: int) -> BatchSource:
    """Draw batches of a few rows from each of several classes."""
    sampler = ClassBalancedSampler(classes[rows], batch_size, per_class)

    def draw(random: Random) -> MiniBatch:
        chosen = rows[sampler._draw(random)]
        return MiniBatch(chosen, classes[chosen])

    return BatchSource(draw)


def mined(rows: Ints, classes: Ints, batch_size: int, refresh_every: int) -> BatchSource:
    """Draw batches of the rows of hard triplets.

    The loss gets these rows with their labels, and so finds more triplets among them.
    """
    sampler = HardTripletSampler(classes[rows], batch_size // 3)

    def draw(random: Random) -> MiniBatch:
        chosen = rows[np.unique(sampler._draw(random))]
        return MiniBatch(chosen, classes[chosen])

    return BatchSource(draw, refresh_every, lambda embed, random: sampler.update(embed(rows)))


def neighborhoods(
    rows: Ints,
    classes: Ints,
    batch_size: int,
    per_cluster: int,
    n_clusters: int,
    refresh_every: int,
) -> BatchSource:
    """Draw Magnet's batches: a cluster, and the nearest clusters of other classes."""
    sampler = MagnetSampler(
        classes[rows], n_clusters, max(2, batch_size // per_cluster), per_cluster
    )
    latest = rows

    def draw(random: Random) -> MiniBatch:
        nonlocal latest
        latest = sampler._draw(random)
        chosen = rows[latest]
        return MiniBatch(chosen, classes[chosen], {"clusters": sampler.clusters[latest]})

    return BatchSource(
        draw,
        refresh_every,
        lambda embed, random: sampler.update(embed(rows)),
        lambda loss: sampler.record(latest, loss.row_losses),
        sampler._losses,
    )


def given_triplets(triplets: Ints, batch_size: int) -> BatchSource:
    """Draw batches of the given triplets."""
    numbers = np.arange(len(triplets))

    def draw(random: Random) -> MiniBatch:
        return _batch_of_tuples(triplets[subsample(numbers, batch_size // 3, random)])

    return BatchSource(draw)


def given_pairs(pairs: Ints, similar: Bools, batch_size: int) -> BatchSource:
    """Draw batches with equally many similar and dissimilar pairs, however rare either is."""
    kinds = np.flatnonzero(similar), np.flatnonzero(~similar)
    count = min(batch_size // 4, max(map(len, kinds)))

    def draw(random: Random) -> MiniBatch:
        numbers = [np.resize(subsample(kind, count, random), count) for kind in kinds]
        return _batch_of_tuples(np.hstack([pairs[each] for each in numbers]))

    return BatchSource(draw)


def graded_pairs(pairs: Ints, grades: Floats, batch_size: int) -> BatchSource:
    """Draw batches of pairs, with their grades as labels."""
    numbers = np.arange(len(pairs))

    def draw(random: Random) -> MiniBatch:
        chosen = subsample(numbers, batch_size // 2, random)
        return _batch_of_tuples(pairs[chosen], grades[chosen])

    return BatchSource(draw)


def triplets_of_pairs(pairs: Ints, grades: Floats, batch_size: int) -> BatchSource:
    """Draw triplets, each made of two pairs that share a row and differ in grade."""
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

    def draw(random: Random) -> MiniBatch:
        closer = subsample(usable, batch_size // 3, random)
        farther = random.integers(starts[closer], stops[closer])
        return _batch_of_tuples(np.column_stack([anchors[closer], *partners[[closer, farther]]]))

    return BatchSource(draw)


def by_relevance(
    pairs: Ints,
    scores: Floats,
    categories: Ints,
    batch_size: int,
    out_of_category: float,
    refresh_every: int,
) -> BatchSource:
    """Draw triplets with Deep Ranking's sampler, which is refilled at each refresh."""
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
        sampler = ReservoirTripletSampler(
            relevance, out_of_category=out_of_category, random_state=seed
        )
        for row in np.unique(both).tolist():
            sampler.add(row, categories[row], totals[row])

    def draw(random: Random) -> MiniBatch:
        if not (found := [each for _ in range(batch_size // 3) if (each := sampler.draw())]):
            raise InputError(
                "No triplet can be formed: an item needs a relevant one in its category, and a "
                "less relevant one or another category."
            )
        return _batch_of_tuples(np.array(found))

    return BatchSource(draw, refresh_every, refresh)


def _batch_of_tuples(tuples: Ints, grades: Floats | None = None) -> MiniBatch:
    """Make a batch of pairs or triplets.

    Each column of ``tuples`` becomes one entry of ``indices_tuple``, as positions in the batch.
    """
    places = np.arange(tuples.size).reshape(tuples.T.shape)
    return MiniBatch(tuples.T.ravel(), grades, {"indices_tuple": tuple(places)})
