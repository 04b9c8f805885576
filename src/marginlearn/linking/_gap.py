"""Find the gap between the scores of matches and those of all other pairs."""

from itertools import pairwise

import numpy as np

from marginlearn._base.arrays import Bools, Floats

# All in log odds, as the prior or the last round gave them.
_GRID, _BANDWIDTH = np.arange(-20, 20, 0.25), 0.5
_HIGHEST_GAP, _GAP_SPREAD = 4, 4
# A lower mode is of related records, such as a household's, unless nearly all fields agree.
_LOWEST_MODE, _HIGH_AGREEMENT = -1.5, 0.85
_PROMINENCE = 1.5  # three deviations of the root of a count
_DEPTH = 0.25


def gap_in(logits: Floats, agreement: Floats, is_apart: Bools) -> float:
    """Return where scores are sparsest below a mode of matches, or 0 if there is no such place.

    ``agreement`` is the share of each pair's fields that agree. A mode in which most pairs are
    ``is_apart`` is not of matches.
    """
    density, costs = _density(logits), np.full(len(_GRID), np.inf)
    for gap, end in pairwise([*_dips(np.sqrt(density)), len(_GRID)]):
        mode = gap + density[gap:end].argmax()
        is_in_mode = np.abs(logits - _GRID[mode]) < _BANDWIDTH
        if 2 * is_apart[is_in_mode].sum() > (size := is_in_mode.sum()):
            continue
        agrees = end == len(_GRID) and agreement[is_in_mode].sum() > _HIGH_AGREEMENT * size
        # Matches have shallow gaps of their own, as between those that moved house and the rest.
        is_clear = _GRID[gap] <= 0 or density[gap] < _DEPTH * density[mode]
        if (agrees or _GRID[mode] >= _LOWEST_MODE) and is_clear and _GRID[gap] <= _HIGHEST_GAP:
            distances = _GRID[gap:mode] / _GAP_SPREAD
            costs[gap:mode] = np.log(density[gap:mode] + 2) + distances**2 / 2
    return float(_GRID[costs.argmin()]) if np.isfinite(costs).any() else 0.0


def _density(logits: Floats) -> Floats:
    """Smooth a histogram, scaled so that, as for a count, its variance is its mean."""
    edges = np.append(_GRID - (_GRID[1] - _GRID[0]) / 2, np.inf)
    kernel = np.sqrt(2) * np.exp(-(((_GRID[:, None] - _GRID) / _BANDWIDTH) ** 2) / 2)
    density = kernel @ np.histogram(logits.clip(_GRID[0]), edges)[0]
    density[0] = density.max() + 10  # Beyond the candidates lie all other pairs.
    return density


def _dips(heights: Floats) -> list[int]:
    """Find the minima that lie well below a peak on either side.

    SciPy's ``find_peaks`` takes longer to import than thousands of records take to link.
    """
    dips, peak, lowest = [], heights[0], 0
    for place, height in enumerate(heights):
        if min(peak, height) - heights[lowest] > _PROMINENCE:
            dips.append(lowest)
            peak, lowest = height, place
        elif height > peak:
            peak, lowest = height, place
        elif height < heights[lowest]:
            lowest = place
    return dips
