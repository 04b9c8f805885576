"""What ``metric=`` may be, and exact search under the distances that have no index."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from marginlearn import distances
from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.settings import check_choice
from marginlearn.compute._products import take_rows
from marginlearn.compute._search import Neighbors
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.distances._axioms import all_pairs

_BY_NAME: dict[str, Callable[..., Floats]] = {
    "euclidean": distances.minkowski,
    "manhattan": partial(distances.minkowski, p=1),
    **{name: getattr(distances, name) for name in distances.__all__ if name != "check_metric"},
}
_BLOCK_PAIRS = 2**19


def resolve_metric(metric: Any) -> tuple[str | None, partial[Floats]]:
    """Return the distance's name if it is one of ours, and its function with the keywords."""
    if not callable(metric):
        check_choice("metric", metric, _BY_NAME)
    function = partial(metric if callable(metric) else _BY_NAME[metric])
    if function.args or function.func not in _BY_NAME.values():
        return None, function
    if function.func is distances.minkowski and function.keywords in ({}, {"p": 2}):
        return "euclidean", function
    return function.func.__name__, function


def compare_with_all(
    function: Callable[[Any, Any], Any],
    queries: Any,
    items: Any,
    k: int,
    workers: Workers,
    selves: Ints | None,
) -> Neighbors:
    """Find each query's k nearest by measuring every item.

    ``selves`` holds the item that each query is, and so must not find.
    """
    found = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.intp))

    def search(block: slice) -> None:
        D = all_pairs(function, take_rows(queries, block), items, block.start)
        depth = k - (selves is None)
        limits = np.partition(D, depth, axis=1)[:, depth]
        for query, row, limit in zip(range(block.start, block.stop), D, limits, strict=True):
            near = np.flatnonzero(row <= limit)
            near = near if selves is None else near[near != selves[query]]
            found.rows[query] = near[np.argsort(row[near], kind="stable")[:k]]
            found.distances[query] = row[found.rows[query]]

    workers.map(search, row_blocks(len(queries), min(256, max(16, _BLOCK_PAIRS // len(items)))))
    return found
