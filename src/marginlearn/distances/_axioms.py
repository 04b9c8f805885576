"""Look for counterexamples to the four axioms of a metric."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, as_array, detached
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import as_list, column_names
from marginlearn._base.settings import check_number
from marginlearn.compute._scatter import principal_axes

_MOST_SAMPLES = 1000  # a billion triangles


@dataclass(frozen=True)
class Axiom:
    """The result of testing one axiom. ``holds`` means only that no counterexample was found."""

    counterexample: tuple[Any, ...] | None = None
    evidence: str = "no counterexample found"

    @property
    def holds(self) -> bool:
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True)
class MetricCheck:
    non_negativity: Axiom
    identity: Axiom  # zero for equal items, and only for them
    symmetry: Axiom
    triangle_inequality: Axiom
    verdict: str

    def __str__(self) -> str:
        axioms = [field.name for field in fields(self)[:-1]]
        lines = [f"  {name}: {getattr(self, name).evidence}" for name in axioms]
        return "\n".join([self.verdict, *lines])


def check_metric(f: Callable[[Any, Any], Any], samples: Any, *, tol: float = 1e-7) -> MetricCheck:
    """Test the axioms of a metric on 3 to 1,000 samples, which can refute one but never prove it.

    ``f(A, B)`` must give the matrix of all pairs. A difference below ``tol`` times the median
    distance counts as rounding.

    The result has ``non_negativity``, ``identity``, ``symmetry`` and ``triangle_inequality``.
    Each has ``holds``, and the items of a ``counterexample`` if it does not. Print it for a
    ``verdict`` with the evidence.

    >>> from marginlearn.distances import minkowski
    >>> found = check_metric(lambda A, B: minkowski(A, B) ** 2, [[0], [1], [2]])
    >>> found.triangle_inequality.counterexample
    ([0], [1], [2])
    """
    check_number("tol", tol, 0, 1)
    samples = detached(samples)
    items = as_list(as_array(samples) if column_names(samples) is None else np.asarray(samples))
    if not 3 <= len(items) <= _MOST_SAMPLES:
        raise InputError(f"There are {len(items):,} samples; give 3 to {_MOST_SAMPLES:,}.")
    D = all_pairs(f, samples, samples)
    sizes = np.abs(D[np.isfinite(D) & (D != 0)])
    noise = tol * float(np.median(sizes)) if len(sizes) else 0.0

    def refuted(faults: Any, also: Callable[[int, int], str] = lambda i, j: "") -> Axiom:
        if not faults.any():
            return Axiom()
        i, j = np.argwhere(faults)[0]
        return Axiom((items[i], items[j]), f"d(#{i}, #{j}) = {D[i, j]:g}{also(i, j)}")

    keys: dict[Any, int] = {}
    codes = np.array([keys.setdefault(_key(item), len(keys)) for item in items])
    are_equal, are_at_zero = codes[:, None] == codes, np.abs(D) <= noise
    sign = refuted(-noise > D)
    zero = refuted(are_equal & ~are_at_zero, lambda i, j: ", though they are equal")
    apart = refuted(~are_equal & are_at_zero, lambda i, j: ", though they differ")
    apart = apart and _check_null_space(f, items, D, noise)
    symmetry = refuted(
        ~np.isclose(D, D.T, rtol=tol, atol=noise), lambda i, j: f", but the reverse is {D[j, i]:g}"
    )
    triangle = _check_triangles(items, D * (1 - tol) - noise, D)
    if not (sign and zero and symmetry and triangle):
        verdict = "Not a metric."
    elif not apart:
        verdict = "At most a pseudo-metric: different items can be at distance zero."
    else:
        verdict = "These samples refute no axiom of a metric, which is not a proof."
    return MetricCheck(sign, zero and apart, symmetry, triangle, verdict)


def all_pairs(f: Callable[[Any, Any], Any], A: Any, B: Any, first_row: int = 0) -> Floats:
    """Call a distance and check its result. ``A`` starts at the caller's ``first_row``."""
    distances, shape = np.asarray(as_array(f(A, B)), np.float64), (len(A), len(B))
    if distances.shape != shape:
        raise InputError(
            f"The distance returned shape {distances.shape} for {len(A)} and {len(B)} items; "
            "make it return the matrix of all pairs."
        )
    if np.isnan(distances).any():
        row, column = np.argwhere(np.isnan(distances))[0]
        raise InputError(
            f"The distance returned NaN from row {first_row + row} to row {column}; mend those "
            "items, or make it return a number for every pair."
        )
    return distances


def _key(item: Any) -> Any:
    if isinstance(item, np.ndarray | list | tuple) and np.iterable(item):
        return tuple(map(_key, item))
    return repr(item) if item.__hash__ is None else item


def _check_triangles(items: list[Any], direct: Floats, D: Floats) -> Axiom:
    for j in range(len(D)):
        if (is_shorter := D[:, j, None] + D[j] < direct).any():
            i, k = np.argwhere(is_shorter)[0]
            return Axiom(
                (items[i], items[j], items[k]),
                f"d(#{i}, #{k}) = {D[i, k]:g}, but by way of #{j} it is {D[i, j] + D[j, k]:g}",
            )
    return Axiom()


def _check_null_space(f: Any, items: list[Any], D: Floats, noise: float) -> Axiom:
    """Look for two different vectors at distance zero.

    Chance seldom puts two samples along a direction that a low-rank map ignores. So it seeks a
    blend of the samples that moves them, but not their images in the Euclidean space that ``D``
    implies. Only ``f`` itself can confirm it.
    """
    if len({np.shape(item) for item in items}) > 1 or not 0 < D.max() < np.inf:
        return Axiom()
    points = np.array(items)
    if points.ndim != 2 or points.dtype.kind != "f":
        return Axiom()
    centre, centring = points.mean(axis=0), np.eye(len(D)) - 1 / len(D)
    values, vectors = np.linalg.eigh(centring @ np.square(D / D.max()) @ centring)
    idle = vectors[:, np.abs(values) < 1e-13 * np.abs(values).max()]
    offsets = (points - centre) / (np.ptp(points) or 1)
    moves = idle.T @ offsets
    if not np.abs(moves).max(initial=0) > 1e-3:
        return Axiom()
    blend = centring @ idle @ moves @ principal_axes(moves)[1][:, 0]
    # Means with weights of at least 0, so that they are as valid as the samples.
    pair = np.array([part @ points / part.sum() for part in np.maximum([blend, -blend], 0)])
    distance = all_pairs(f, pair[:1], pair[1:])[0, 0]
    if abs(distance) > noise:
        return Axiom()
    return Axiom(tuple(pair), f"two different blends of the samples are at distance {distance:g}")
