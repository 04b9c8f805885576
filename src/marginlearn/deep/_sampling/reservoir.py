"""Deep Ranking's triplet sampling from a stream (Wang et al., 2014)."""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import as_array
from marginlearn._base.checks import seeded
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_integer, check_number

_TRIES = 50


class _Entry(NamedTuple):
    key: float
    arrival: int  # settles ties, so that items are never compared
    item: Any
    total: float


class ReservoirTripletSampler:
    """A sampler of (query, positive, negative) from a stream of items, in bounded memory.

    Each category has a buffer, which keeps an item the more likely the larger its total relevance.
    The query is uniform in a uniform buffer. The positive is from the same one, with odds of
    ``min(1, r(query, positive) / total relevance of the positive)``.

    Parameters
    ----------
    relevance : callable
        ``relevance(query, items)`` gives a score of 0 or more for each of a list of items in the
        query's category.
    capacity : int, default=1000
        The most items in one buffer.
    out_of_category : float, default=0.2
        The share of negatives that come from other categories. If one kind of negative cannot be
        found, the other is taken.
    margin : float, default=0.0
        A negative of the query's own category is less relevant than the positive, and by at least
        this much.
    random_state : int or RandomState, optional
        ``None`` acts as a fixed seed.

    Examples
    --------
    >>> def relevance(query, items):
    ...     return [query[0] == item[0] for item in items]
    >>> stream = [("ant", "animal", 1), ("ape", "animal", 1), ("bee", "animal", 1)]
    >>> for query, positive, negative in ReservoirTripletSampler(relevance).sample(stream):
    ...     print(sorted([query, positive]), negative)
    ['ant', 'ape'] bee
    """

    def __init__(
        self,
        relevance: Callable[[Any, list[Any]], ArrayLike],
        capacity: int = 1000,
        *,
        out_of_category: float = 0.2,
        margin: float = 0.0,
        random_state: Any = None,
    ) -> None:
        check_integer("capacity", capacity, 2)
        check_number("out_of_category", out_of_category, 0, 1)
        check_number("margin", margin, 0)
        self.relevance, self.capacity = relevance, capacity
        self.out_of_category, self.margin = out_of_category, margin
        self._random = np.random.default_rng(seeded(random_state).randint(2**31))
        self._buffers: list[list[_Entry]] = []
        self._number_of: dict[Hashable, int] = {}
        self._arrivals = itertools.count()

    def sample(self, stream: Iterable[tuple[Any, Hashable, float]]) -> Iterator[tuple[Any, ...]]:
        """Add each (item, category, total relevance), and yield a triplet if one is found."""
        for item, category, total_relevance in stream:
            self.add(item, category, total_relevance)
            if triplet := self.draw():
                yield triplet

    def add(self, item: Any, category: Hashable, total_relevance: float) -> None:
        """Offer an item to its category's buffer, with its total relevance to that category."""
        # A tensor is hashed by its identity, so each would be a category of its own.
        category, total_relevance = map(_as_scalar, (category, total_relevance))
        check_number("total_relevance", total_relevance, 0)
        if self._number_of.setdefault(category, len(self._buffers)) == len(self._buffers):
            self._buffers.append([])
        buffer = self._buffers[self._number_of[category]]
        # The logarithm of the paper's key, u^(1/r), which would itself round to 0 or 1.
        key = -self._random.exponential() / total_relevance if total_relevance else -np.inf
        push = heapq.heappush if len(buffer) < self.capacity else heapq.heappushpop
        push(buffer, _Entry(key, next(self._arrivals), item, float(total_relevance)))

    def draw(self) -> tuple[Any, ...] | None:
        """Return a triplet from the buffers as they stand, or None if many tries find none."""
        is_outside = len(self._buffers) > 1 and self._random.random() < self.out_of_category
        kinds = [is_outside, not is_outside][: len(self._buffers)]
        tries = (self._try(kind) for kind in kinds for _ in range(_TRIES))
        return next(filter(None, tries), None)

    def _try(self, is_outside: bool) -> tuple[Any, ...] | None:
        random, buffers = self._random, self._buffers
        number = random.integers(len(buffers))
        others = list(buffers[number])
        query = others.pop(random.integers(len(others))).item
        if not others:
            return None
        _, _, items, totals = zip(*others, strict=True)
        scores = np.asarray(as_array(self.relevance(query, list(items))), np.float64)
        if scores.shape != (len(items),) or not (np.isfinite(scores) & (scores >= 0)).all():
            raise InputError("relevance must give a finite score of 0 or more for each item.")
        if not scores.any():
            return None
        # Where the paper draws and rejects, this draws once with the same odds.
        odds = scores / np.maximum(np.maximum(totals, scores), np.finfo(float).tiny)
        positive = random.choice(len(odds), p=odds / odds.sum())
        if is_outside:
            buffer = buffers[(number + random.integers(1, len(buffers))) % len(buffers)]
            return query, items[positive], buffer[random.integers(len(buffer))].item
        leads = scores[positive] - scores
        negatives = np.flatnonzero((leads > 0) & (leads >= self.margin))
        return (query, items[positive], items[random.choice(negatives)]) if len(negatives) else None


def _as_scalar(value: Any) -> Any:
    array = as_array(value)
    return array.item() if isinstance(array, np.ndarray) and not array.ndim else value
