"""Draw rows so that classes stay represented."""

import numpy as np

from marginlearn._base.arrays import Ints

# A sample cuts no class below this many rows. It leaves whole classes out instead.
_FEWEST_SAMPLED = 10


def some_of_each_class(codes: Ints, most: int) -> Ints:
    """Take rows at even steps through each class, with its first row always among them."""
    order = np.argsort(codes, kind="stable")
    firsts = np.unique(codes[order], return_index=True)[1]
    steps = np.linspace(0, len(codes) - 1, min(most, len(codes))).round().astype(int)
    return order[np.union1d(steps, firsts)]


def stratified_sample(codes: Ints, most: int) -> Ints:
    """Draw about so many rows, in proportion to the classes' sizes."""
    random, sizes = np.random.default_rng(0), np.bincount(codes)
    quotas = np.maximum(np.minimum(sizes, _FEWEST_SAMPLED), sizes * most // len(codes))
    classes = random.permutation(len(sizes))
    quotas[classes[quotas[classes].cumsum() - quotas[classes] > 1.2 * most]] = 0
    rows = random.permutation(len(codes))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(rows[ranks < quotas[codes[rows]]])


def draw_partners(
    rows: Ints, pool: Ints, codes: Ints, same: bool, count: int, random: np.random.Generator
) -> Ints:
    """Draw for each of ``rows`` others in ``pool``, of its class or not; -1 if there is none."""
    pool = pool[np.argsort(codes[pool], kind="stable")]
    start, stop = (
        np.searchsorted(codes[pool], codes[rows], side)[:, None] for side in ("left", "right")
    )
    choices = stop - start - 1 if same else len(pool) - (stop - start)
    drawn = random.integers(np.maximum(choices, 1), size=(len(rows), count))
    if same:  # The class's last row takes the place of the row itself.
        places = np.where(pool[start + drawn] == rows[:, None], stop - 1, start + drawn)
    else:
        places = np.where(drawn < start, drawn, drawn + stop - start)
    return np.where(choices > 0, pool[places.clip(max=len(pool) - 1)], -1)
