"""Draw constraints from labels. They are numbered, never listed: n rows have some n³ triplets."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Ints
from marginlearn._base.checks import check_some_pair, encode_classes, seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_labels, exact_array
from marginlearn._base.settings import check_integer, check_several_classes


class _ByClass(NamedTuple):
    """The labelled rows in the order of their classes, and where each one's class lies in it."""

    rows: Ints
    starts: Ints
    stops: Ints


def draw_pairs(y: ArrayLike, n_pairs: int, *, random_state: Any = None) -> tuple[Ints, Bools]:
    """Return ``(pairs, similar)``: half of one class and half of two, each uniform and distinct.

    ``pairs`` has two row numbers of ``y`` for each of ``n_pairs``, or fewer if no more of a kind
    exist. Rows labelled None or NaN are left out. ``random_state=None`` acts as a fixed seed.

    >>> pairs, similar = draw_pairs(["a", None, "b", "a"], 10)
    >>> pairs[similar].tolist(), int((~similar).sum())
    ([[0, 3]], 2)
    """
    check_integer("n_pairs", n_pairs, 2)
    (rows, _, stops), random = _by_class(y), seeded(random_state)
    near, near_offsets = _draw(stops - np.arange(len(rows)) - 1, n_pairs // 2, random)
    far, far_offsets = _draw(len(rows) - stops, n_pairs - n_pairs // 2, random)
    first = np.concatenate([near, far])
    second = np.concatenate([near + 1 + near_offsets, stops[far] + far_offsets])
    return rows[np.column_stack([first, second])], np.arange(len(first)) < len(near)


def draw_triplets(y: ArrayLike, n_triplets: int, *, random_state: Any = None) -> Ints:
    """Return distinct, uniform rows of an anchor, another of its class, and one of another class.

    The result has three row numbers of ``y`` for each of ``n_triplets``, or fewer if no more exist.
    Rows labelled None or NaN are left out. ``random_state=None`` acts as a fixed seed.
    """
    check_integer("n_triplets", n_triplets, 1)
    rows, starts, stops = _by_class(y)
    sizes = stops - starts
    anchors, offsets = _draw((sizes - 1) * (len(rows) - sizes), n_triplets, seeded(random_state))
    farther, closer = np.divmod(offsets, sizes[anchors] - 1)
    closer += starts[anchors]
    closer += closer >= anchors
    farther += sizes[anchors] * (farther >= starts[anchors])
    return rows[np.column_stack([anchors, closer, farther])]


def _by_class(y: ArrayLike) -> _ByClass:
    given = exact_array(y)
    if given.ndim != 1 or not len(labelled := np.flatnonzero(~pd.isna(given))):
        raise InputError(f"y has shape {given.shape} or no label in it; give one label a row.")
    # Any label stands in for the missing ones, so that an error counts rows as the caller does.
    checked_labels(np.where(pd.isna(given), given[labelled[:1]], given), "y")
    labels, codes = encode_classes(given[labelled])
    check_several_classes(labels)
    check_some_pair(codes)
    sizes = np.bincount(codes)
    stops = np.repeat(sizes.cumsum(), sizes)
    by_class = labelled[np.argsort(codes, kind="stable")]
    return _ByClass(by_class, stops - np.repeat(sizes, sizes), stops)


def _draw(counts: Ints, size: int, random: np.random.RandomState) -> tuple[Ints, Ints]:
    """Draw distinct constraints, and return their owning rows and their numbers there.

    Row i owns ``counts[i]`` constraints.
    """
    generator, total = np.random.default_rng(random.randint(2**31)), counts.sum(dtype=float)
    if total > 2**62:  # Too many to number, and far too many for one to come up twice.
        owners = generator.choice(len(counts), size, p=counts / total)
        return owners, generator.integers(counts[owners])
    ends = counts.cumsum()
    drawn = np.sort(generator.choice(ends[-1], min(size, ends[-1]), replace=False, shuffle=False))
    owners = np.searchsorted(ends, drawn, side="right")
    return owners, drawn - (ends - counts)[owners]
