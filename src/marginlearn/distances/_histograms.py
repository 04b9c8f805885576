"""Distances between histograms: rows of masses that all have one total."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn.compute._compiling import compiled
from marginlearn.distances._transport import transport_costs
from marginlearn.distances._vectors import checked_operands

# Totals may differ by this share, as they do after dividing in float32.
_ROUNDING = 1e-5


def earth_mover(
    A: ArrayLike,
    B: ArrayLike | None = None,
    *,
    positions: ArrayLike | None = None,
    cost: ArrayLike | None = None,
) -> Floats:
    """Return the least cost of moving the mass of each row of ``A`` onto each row of ``B``.

    Parameters
    ----------
    positions : array of shape (n_bins,) or (n_bins, n_axes), optional
        Where the bins lie; by default at 0, 1, 2 and so on. A line has a closed form, which is
        far quicker than the transport problem that any other layout needs for each pair.
    cost : array of shape (n_bins, n_bins), optional
        In place of positions, the cost of moving a unit of mass from each bin to each.

    Examples
    --------
    >>> earth_mover([[1, 0, 0]], [[0, 0, 1], [0.5, 0.5, 0]])
    array([[2. , 0.5]])
    """
    first, second, total = _checked_shares(A, B)
    n_bins = first.shape[1]
    if cost is not None:
        if positions is not None:
            raise InputError("positions and cost say the same thing twice; give one of them.")
        ground = checked_numbers(cost, "cost")
        if ground.shape != (n_bins, n_bins) or ground.min() < 0:
            raise InputError(
                f"cost has shape {ground.shape} and least value {ground.min():g}; "
                f"give {n_bins} × {n_bins} values of at least 0."
            )
        return total * transport_costs(first, second, ground, is_metric=False)
    places = np.arange(n_bins) if positions is None else positions
    places = checked_numbers(places, "positions", ensure_2d=False)
    if len(places) != n_bins:
        raise InputError(f"There are {len(places)} positions; give one for each of {n_bins} bins.")
    if places.size > n_bins:
        unit = 2.0 ** (np.frexp(np.abs(places).max())[1] - 1)  # so that no square overflows
        ground = scipy.spatial.distance.cdist(places / unit, places / unit)
        return total * unit * transport_costs(first, second, ground, is_metric=True)
    # On a line, what crosses each gap is the difference between the masses to its left.
    order = np.argsort(places.ravel())
    gaps = np.diff(places.ravel()[order], append=places.max())
    crossing = (rows[:, order].cumsum(axis=1) * gaps for rows in (first, second))
    return total * scipy.spatial.distance.cdist(*crossing, "cityblock")


def kl_divergence(A: ArrayLike, B: ArrayLike | None = None) -> Floats:
    """Return ``Σ pᵢ log(pᵢ / qᵢ)`` for each row p of ``A`` and each row q of ``B``.

    It is not symmetric. An empty bin of p adds nothing, and one of q alone makes it infinite.
    """
    first, second, total = _checked_shares(A, B)
    with np.errstate(divide="ignore"):
        return total * _relative_entropy(first, np.log(first), np.log(second))


def _checked_shares(A: ArrayLike, B: ArrayLike | None) -> tuple[Floats, Floats, Floats]:
    """Check the histograms, and return both normalised, and the totals of ``A`` as a column."""
    first, second = checked_operands(A, B)
    expected = second[0].sum()
    for rows in (second, first):
        if rows.min() < 0:
            raise InputError(f"A histogram has a mass of {rows.min():g}; give none below 0.")
        totals = rows.sum(axis=1)
        if not totals.all():
            raise InputError("A histogram has no mass at all; drop the rows of zeros.")
        if np.abs(totals - expected).max() > _ROUNDING * expected:
            raise InputError(
                f"One histogram sums to {expected:g} and another to "
                f"{totals[np.abs(totals - expected).argmax()]:g}; divide each by its total."
            )
    totals = first.sum(axis=1, keepdims=True)
    return first / totals, second / second.sum(axis=1, keepdims=True), totals


@compiled(fastmath={"reassoc"})
def _relative_entropy(p: Floats, log_p: Floats, log_q: Floats) -> Floats:
    divergences = np.empty((len(p), len(log_q)))
    for i in range(len(p)):
        for j in range(len(log_q)):
            total = 0.0
            for k in range(p.shape[1]):
                total += p[i, k] * (log_p[i, k] - log_q[j, k]) if p[i, k] > 0 else 0.0
            divergences[i, j] = max(total, 0.0)
    return divergences
