"""Distances between rows that the metric had not learned, and the thresholds that follow."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, counted, option, option_name
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation._sampling import draw_partners, some_of_each_class
from marginlearn.neighbors._linkage import best_cut
from marginlearn.neighbors._verifier import choose_threshold

MOST_OBSERVED = 4000
_SAME, _DIFFERENT = 8, 48  # partners of each row
_CLUSTERED_ROWS = 1500
_SMOOTHED_SHARE = 0.08  # of the ranks, over which an excess is smoothed
_CHANCE_ROWS, _PEAK_FACTOR = 3, 4  # leeway for sampling noise, in small counts and in large


@dataclass(frozen=True)
class Sample:
    """Observations of some of the gallery's rows, one in each array for each."""

    rows: Ints
    values: dict[str, Any]

    @classmethod
    def joined(cls, samples: "list[Sample]") -> "Sample | None":
        if not (samples := [each for each in samples if len(each.rows)]):
            return None
        values = {k: np.concatenate([s.values[k] for s in samples]) for k in samples[0].values}
        return cls(np.concatenate([each.rows for each in samples]), values)

    def take(self, some: Any) -> "Sample":
        return Sample(self.rows[some], {name: each[some] for name, each in self.values.items()})

    def subsample(self, count: float, random: np.random.Generator) -> "Sample":
        return self.take(np.sort(random.permutation(len(self.rows))[: int(np.ceil(count))]))


@dataclass(frozen=True)
class Calibration:
    """What was observed out of fold. The samples are kept so that `add` can extend them.

    ``distances`` has those to ``same`` and ``different`` rows, padded with NaN, and the best
    ``cut`` for clusters. ``predictions`` has the evidence of the head and of the nearest neighbour,
    whether each was right, and the ``excess`` by which a new row would lie farther from the gallery
    than this one, which the final metric has learned. For numbers it has only the ``prediction``.
    """

    distances: Sample | None
    criterion: str  # of the threshold between same and different
    baseline_threshold: float | None = None
    predictions: Sample | None = None
    nearest: Floats | None = None  # sorted distances from new rows of known classes to the gallery
    version: int = 1  # 1 keeps the first release's way to cluster and to reject

    @property
    def threshold(self) -> float | None:
        """The distance that parts same from different, if both were observed."""
        return self.same_threshold() if all(map(len, self._same_and_different())) else None

    def same_threshold(self, false_accept: float | None = None) -> float:
        same, different = self._same_and_different()
        if not (len(same) and len(different)):
            raise _too_few("a threshold between same and different")
        similar = np.arange(len(same) + len(different)) < len(same)
        return choose_threshold(np.append(same, different), similar, self.criterion, false_accept)

    def cluster_threshold(self) -> float:
        cuts = np.empty(0) if self.distances is None else self.distances.values["cut"]
        return self.same_threshold() if np.isnan(cuts).all() else float(np.nanmean(cuts))

    def reject_threshold(self, rate: float) -> float:
        if self.nearest is None:
            raise _too_few(option("reject", rate))
        if 0 < rate * (len(self.nearest) + 1) < 1:
            warnings.warn(
                f"{counted(len(self.nearest), 'validation row')} cannot show a rate as low as "
                f"{rate:g}, so more known rows may be rejected; fit on more, or raise "
                f"{option_name('reject')}.",
                stacklevel=3,
            )
        return float(np.quantile(self.nearest, 1 - rate, method="weibull")) if rate else np.inf

    def _same_and_different(self) -> tuple[Floats, Floats]:
        values = {} if self.distances is None else self.distances.values
        same, different = (values.get(name, np.empty(0)) for name in ("same", "different"))
        return same[~np.isnan(same)], different[~np.isnan(different)]


def class_distances(
    embed: Callable[[Ints], Floats], codes: Ints, rows: Ints, random: np.random.Generator
) -> Sample:
    """Measure from some of ``rows`` to others of their class and of other classes."""
    queries, values = random.permutation(rows)[: MOST_OBSERVED // 2], {}
    for name, count in [("same", _SAME), ("different", _DIFFERENT)]:
        # Among ``rows`` too where that can be, since `verify` gets two new items.
        partners = draw_partners(queries, rows, codes, name == "same", count, random)
        if (partners < 0).mean() > 0.5:
            everyone = np.arange(len(codes))
            partners = draw_partners(queries, everyone, codes, name == "same", count, random)
        used, pairs = np.unique([np.repeat(queries, count), partners.ravel()], return_inverse=True)
        distances = distances_between(embed(used), pairs.reshape(2, -1).T).reshape(-1, count)
        values[name] = np.where(partners < 0, np.nan, distances).astype(np.float32)
    clustered = rows[some_of_each_class(codes[rows], _CLUSTERED_ROWS)][:MOST_OBSERVED]
    cut, classes = np.nan, codes[clustered]
    if 1 < len(np.unique(classes)) <= 0.7 * len(classes):
        cut = best_cut(embed(clustered), classes)
    return Sample(queries, values | {"cut": np.full(len(queries), cut)})


def has_artificial_copies(counts: Ints) -> bool:
    """Say whether distinct rows, which occur ``counts`` times, cannot be independent draws.

    Independent draws make the counts a mixture of Poisson variables, so that if ``f[k]`` rows occur
    ``k`` times, ``k f[k]² ≤ (k + 1) f[k - 1] f[k + 1]``. A file that was joined to itself, or whose
    rare class was repeated, has a peak far above that.
    """
    f = np.bincount(counts, minlength=counts.max() + 2).astype(np.float64)
    k = np.arange(2, len(f) - 1)
    allowed = (k + 1) * (f[k - 1] + _CHANCE_ROWS) * (f[k + 1] + _CHANCE_ROWS)
    return bool(np.any(k * f[k] ** 2 > _PEAK_FACTOR * allowed))


def upper_tail(distances: Floats) -> float:
    """Average the quantiles about which the usual rates of rejection lie."""
    return float(np.quantile(distances, np.linspace(0.9, 0.98, 9)).mean())


def excess_by_rank(unseen: Floats, seen: Floats, own: Floats) -> Floats:
    """Return by how much the quantiles of ``unseen`` exceed ``seen``, at each rank of ``own``.

    A row's own difference is mostly noise, and adding it would widen the distribution.
    """
    return _smoothed(np.sort(unseen) - np.sort(seen))[own.argsort(kind="stable").argsort()]


def with_excess(measured: Floats, own: Floats, excess: Floats) -> Floats:
    """Sort distances, and shift their quantiles as ``excess`` shifts those of a part, ``own``."""
    shifted = np.sort((own + excess).clip(0))
    if len(measured) == len(own):
        return shifted
    shifts = _smoothed(shifted - np.sort(own))[np.arange(len(measured)) * len(own) // len(measured)]
    return np.sort((np.sort(measured) + shifts).clip(0))


def _smoothed(values: Floats) -> Floats:
    width = 1 + 2 * int(_SMOOTHED_SHARE * len(values) / 2)
    return scipy.ndimage.median_filter(values, width, mode="nearest")


def _too_few(purpose: str) -> InputError:
    return InputError(
        f"The model has too few examples to calibrate {purpose}; fit it on more, with several "
        "rows in a class or with pairs that do not all share items."
    )
