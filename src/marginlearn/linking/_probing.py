"""Probe which fields tell things apart, by how they behave where all the others agree.

No kind of field shows that by itself. A date may be of birth or of the last visit, and a household
differs in one short word, just as a duplicate may.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats
from marginlearn.linking._corpus import Corpus, FieldTerms
from marginlearn.linking._discriminant import Agreement
from marginlearn.linking._features import RECORD, Feature
from marginlearn.linking._prior import prior_weights
from marginlearn.linking._sample import Sample

_AGREES, _COMMON = 0.5, 0.35  # the least agreement, and the highest rarity
_LEAST_NAMES, _LEAST_PAIRS = 20, 10
_WIDE_DAYS, _MANY = 12 * 365, 0.2


def probed_prior(
    corpus: Corpus, sample: Sample, features: Sequence[Feature]
) -> tuple[Floats, Bools]:
    """Return the prior's mean for these tables, and mark the pairs with a telling difference."""
    probe = _Probe.of(corpus, sample, features)
    dates = [number for number, kind in enumerate(corpus.kinds) if kind == "date"]
    is_likely = probe.is_likely(prior_weights(features, corpus.kinds, dates))
    telling = [*probe.telling_names(is_likely), *probe.telling_numbers(is_likely)]
    is_likely = probe.is_likely(prior_weights(features, corpus.kinds, dates, telling))
    mean = prior_weights(features, corpus.kinds, probe.incidental_dates(is_likely), telling)
    differences = sample.features[:, [features.index(each) for each in telling]]
    return mean, differences.max(axis=1, initial=0) > 1 - _AGREES


@dataclass(frozen=True)
class _Probe:
    """The arrays have a row for each pair, and a column for each compared field."""

    sample: Sample
    features: Sequence[Feature]
    fields: dict[int, FieldTerms]
    differs: Bools
    evidence: Floats  # in rarities, of which 1 singles out a record

    @classmethod
    def of(cls, corpus: Corpus, sample: Sample, features: Sequence[Feature]) -> Self:
        numbers, degree, is_filled = Agreement.of(sample.features, features)
        fields, ends = {number: corpus.fields[number] for number in numbers}, sample.graph.ends
        rarity = np.column_stack([each.rarity[each.codes[ends]].min(0) for each in fields.values()])
        # Amounts and dates may change, and common values, such as a status, differ by chance.
        rarity *= is_filled * [each.kind not in ("amount", "date") for each in fields.values()]
        return cls(
            sample, features, fields, (degree < _AGREES) & (rarity > _COMMON), degree * rarity
        )

    def is_likely(self, weights: Floats) -> Bools:
        return self.sample.is_typical & (self.sample.features @ weights.astype(np.float32) > 0)

    def telling_names(self, is_likely: Bools) -> Iterator[Feature]:
        """Find names that are the only difference more often than there is none."""
        n_differences = self.differs.sum(axis=1)
        n_alike = max((is_likely & (n_differences == 0)).sum(), _LEAST_PAIRS)
        for column, (number, field) in enumerate(self.fields.items()):
            is_sole = is_likely & (n_differences == 1) & self.differs[:, column]
            if is_sole.sum() > n_alike and _holds_names(field, self.sample):
                yield number, "differs"

    def telling_numbers(self, is_likely: Bools) -> Iterator[Feature]:
        """Notice if numbers in the texts clash more often than not, as those of volumes do."""
        clashes = self._column(feature := (RECORD, "numbers clash"))[is_likely] > 0
        if clashes.sum() > max((~clashes).sum(), _LEAST_PAIRS):
            yield feature

    def incidental_dates(self, is_likely: Bools) -> list[int]:
        """Find the dates that most records share with none of those that are otherwise the same."""
        is_sure = is_likely & ~self.differs.any(axis=1) & (self.evidence.sum(axis=1) > 1)
        found, ends = [], self.sample.graph.ends
        for number, field in self.fields.items():
            if field.kind != "date" or not np.isfinite(days := field.values[field.codes]).any():
                continue
            is_dated = is_sure & (self._column((number, "filled")) > 0)
            is_near = is_dated & (self._column((number, "days")) > 0.1)
            n_sure, n_near = (len(np.unique(ends[:, each])) for each in (is_dated, is_near))
            # Dates that span a lifetime are of birth, and a few namesakes do not disprove that.
            is_wide = np.ptp(np.nanquantile(days, [0.25, 0.75])) > _WIDE_DAYS
            if n_sure > max(2 * n_near, is_wide * _MANY * self.sample.is_drawn.sum()):
                found.append(number)
        return found

    def _column(self, feature: Feature) -> Floats:
        return self.sample.features[:, self.features.index(feature)]


def _holds_names(field: FieldTerms, sample: Sample) -> bool:
    """Tell whether values are single words that recur, in both tables alike, as given names do."""
    if field.kind != "text":
        return False
    sides = sample.graph.sides
    left, right = (codes[codes > 0] for codes in (field.codes[sides[0]], field.codes[sides[-1]]))
    if sample.graph.is_one_table:
        left, right = left[::2], left[1::2]
    is_short = np.diff(field.words.indptr)[left] == 1
    is_varied = len(np.unique(left)) >= _LEAST_NAMES
    return bool(is_varied and is_short.mean() > 0.8 and np.isin(left, right).mean() > 0.3)
