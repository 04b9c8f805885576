"""What is believed of a match before any table is seen: the mean of the weights' prior.

It only starts the fit, so round numbers do. They hold for kinds of field, and name no column.
"""

from collections.abc import Sequence

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.linking._features import RECORD, Feature

_OF_RECORD = {
    "intercept": -10.5,
    "3-grams": 10,
    "rarest shared": 6,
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
    "date": {"filled": -7, "typo": 5, "equal": 2, "rarity": 7},
}


def prior_weights(features: Sequence[Feature], kinds: Sequence[str]) -> Floats:
    n_compared = len({field for field, _ in features} - {RECORD})

    def weight(field: int, name: str) -> float:
        if field == RECORD:
            return _OF_RECORD.get(name, 0)
        # Among many texts, some differ even in a match.
        share = n_compared**-0.5 if kinds[field] == "text" else 1
        return share * _OF_FIELD[kinds[field]].get(name, 0)

    return np.array([weight(*each) for each in features], float)
