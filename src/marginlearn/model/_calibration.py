"""What was seen of rows that the metric had not learned, and the thresholds that follow from it."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import InputError, counted
from marginlearn.compute._scatter import reciprocal
from marginlearn.neighbors._verifier import choose_threshold

MOST_OBSERVED = 4000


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

    def thinned(self, count: float, random: np.random.Generator) -> "Sample":
        return self.take(np.sort(random.permutation(len(self.rows))[: int(np.ceil(count))]))


@dataclass(frozen=True)
class Confidence:
    """The chance that an answer is right, as a logistic function of the head's evidence."""

    weights: Floats
    offset: float

    @classmethod
    def fit(cls, evidence: Floats, is_right: Bools) -> Self:
        """Platt's smoothed targets keep it short of certainty, even if no answer was wrong."""
        n_right, n_wrong = is_right.sum(), np.sum(~is_right)
        targets = np.where(is_right, (n_right + 1) / (n_right + 2), 1 / (n_wrong + 2))
        mean, deviations = evidence.mean(axis=0), evidence.std(axis=0)
        scales = reciprocal(np.where(deviations > 1e-6, deviations, 0))
        fitted = LogisticRegression(max_iter=1000).fit(
            np.tile((evidence - mean) * scales, (2, 1)),
            np.repeat([1, 0], len(targets)),
            np.append(targets, 1 - targets),
        )
        weights = fitted.coef_[0] * scales
        return cls(weights, float(fitted.intercept_[0] - weights @ mean))

    def of(self, evidence: Floats) -> Floats:
        return expit(evidence @ self.weights + self.offset)


@dataclass(frozen=True)
class Calibration:
    """It is part of the model file. The samples are kept so that `add` can extend them.

    ``spacings`` has distances to ``same`` and ``different`` rows, padded with NaN, and the best
    ``cut`` for clusters. ``answers`` has the evidence of the head and of the nearest neighbour,
    whether each was right, and the ``excess`` by which the nearest row lay farther than it does
    under the final metric, which has learned the row.
    """

    spacings: Sample | None
    criterion: str  # of the threshold between same and different
    baseline_threshold: float | None
    answers: Sample | None = None
    of_head: Confidence | None = None
    of_nearest: Confidence | None = None
    nearest: Floats | None = None  # sorted distances from new rows of known classes to the gallery

    def distances(self) -> tuple[Floats, Floats]:
        """Of pairs that are the same, and of those that are different."""
        values = {} if self.spacings is None else self.spacings.values
        same, different = (values.get(name, np.empty(0)) for name in ("same", "different"))
        return same[~np.isnan(same)], different[~np.isnan(different)]

    @property
    def can_verify(self) -> bool:
        return all(map(len, self.distances()))

    def same_threshold(self, false_accept: float | None = None) -> float:
        if not self.can_verify:
            raise too_few("a threshold between same and different")
        same, different = self.distances()
        similar = np.arange(len(same) + len(different)) < len(same)
        return choose_threshold(np.append(same, different), similar, self.criterion, false_accept)

    def cluster_threshold(self) -> float:
        cuts = np.empty(0) if self.spacings is None else self.spacings.values["cut"]
        return self.same_threshold() if np.isnan(cuts).all() else float(np.nanmean(cuts))

    def reject_threshold(self, rate: float) -> float:
        if self.nearest is None:
            raise too_few("--reject")
        if 0 < rate * (len(self.nearest) + 1) < 1:
            warnings.warn(
                f"{counted(len(self.nearest), 'validation row')} cannot show a rate as low as "
                f"{rate:g}, so more known rows may be rejected; fit on more, or raise --reject.",
                stacklevel=3,
            )
        return float(np.quantile(self.nearest, 1 - rate, method="weibull")) if rate else np.inf


def too_few(purpose: str) -> InputError:
    return InputError(
        f"The model has too few examples to calibrate {purpose}; fit it on more, with several "
        "rows in a class or with pairs that do not all share items."
    )
