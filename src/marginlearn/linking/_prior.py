"""What is believed of a match before any table is seen: the mean of the weights' prior.

It only starts the fit, so round numbers do. They hold for kinds of field, and name no column.
"""

from collections.abc import Collection, Sequence

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.linking._features import RECORD, Feature

_OF_RECORD = {
    "intercept": -10.5,
    "3-grams": 10,
    "rarest agreement": 6,
    "scant": -25,
    "code found, more": 2,
    "codes clash": -2,
    "numbers clash": -0.5,
}
# A field that agrees adds little to what the whole record shows, but one that differs counts
# against the pair. A date most of all, since unlike an address or a price it does not change.
_OF_FIELD: dict[str, dict[str, float]] = {
    "text": {"filled": -3, "typo": 1.5, "covered, more": 1, "elsewhere": 0.5},
    "code": {"filled": -1.5, "typo": 0.5, "equal": 1.25},
    "number": {"filled": -1.5, "typo": 0.5, "equal": 1.25},
    "amount": {"filled": -2, "ratio": 3.5},
    "date": {"filled": -7, "typo": 5, "equal": 2, "corroborated": 7},
}
# It makes up for what the differing date takes from the cosine of the whole records.
_OF_INCIDENTAL = {"filled": 1, "equal": -1}
_OF_TELLING = -6  # on top of its usual weight


def prior_weights(
    features: Sequence[Feature],
    kinds: Sequence[str],
    incidental: Collection[int] = (),
    telling: Collection[Feature] = (),
) -> Floats:
    """Weigh each feature by its field's kind, and by what probing has found."""
    n_compared = len({field for field, _ in features} - {RECORD, *incidental})

    def weight(field: int, name: str) -> float:
        if field == RECORD:
            return _OF_RECORD.get(name, 0)
        if field in incidental:
            return _OF_INCIDENTAL.get(name, 0)
        # Among many texts, some differ even in a match.
        share = n_compared**-0.5 if kinds[field] == "text" else 1
        return share * _OF_FIELD[kinds[field]].get(name, 0)

    return np.array([weight(*each) + _OF_TELLING * (each in telling) for each in features], float)
