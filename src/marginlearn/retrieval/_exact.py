"""Find the passages that hold a query's codes, or the whole query word for word.

An embedding hardly tells KX-1032 from KX-1023, and BM25 cannot see the order of words. So an exact
match takes a share off the squared distance: the more, the fewer items have it.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Ints
from marginlearn.retrieval._bm25 import Bm25
from marginlearn.retrieval._terms import codes_of, words_of

_FOR_CODES = 0.5
_LEFT_BY_PHRASE = 0.75  # over its number of words, since a longer one is less likely by chance
_SHORTEST_PHRASE = 3  # words, unless one is a code
# What more items have than this identifies none of them.
_MOST_ITEMS = 200


def exact_discounts(
    queries: Sequence[str], bm25: Bm25, owners: Ints, text_of: Callable[[int], str]
) -> Any:
    """Return the share to take off, for each query and passage. ``owners`` are passages' items."""

    @lru_cache(maxsize=_MOST_ITEMS)
    def phrase_of(item: int) -> str:
        return _phrase(words_of(text_of(item)))

    def left_of(query: str) -> dict[int, float]:
        left: dict[int, float] = {}
        codes = dict.fromkeys(code for token in query.split() for code in codes_of(token))
        for code in codes:
            passages = bm25.having_all([code])
            if (n_items := len(np.unique(owners[passages]))) <= _MOST_ITEMS:
                for passage in passages.tolist():
                    left[passage] = left.get(passage, 1) - _FOR_CODES / n_items / len(codes)
        words = words_of(query)
        if not codes and len(words) < _SHORTEST_PHRASE:
            return left
        passages, phrase = bm25.having_all(words), _phrase(words)
        if len(items := np.unique(owners[passages])) <= _MOST_ITEMS:
            having = {item for item in items.tolist() if phrase in phrase_of(item)}
            share = 1 - _LEFT_BY_PHRASE / max(len(words), _SHORTEST_PHRASE)
            for passage in (each for each in passages.tolist() if owners[each] in having):
                left[passage] = left.get(passage, 1) * (1 - share / len(having))
        return left

    rows = [*map(left_of, queries)]
    entries = (
        1 - np.array([share for row in rows for share in row.values()]),
        np.array([passage for row in rows for passage in row], np.intp),
        np.cumsum([0, *map(len, rows)]),
    )
    return csr_array(entries, (len(rows), len(owners)))


def _phrase(words: list[str]) -> str:
    return f" {' '.join(words)} "
