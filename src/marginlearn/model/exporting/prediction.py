"""What a head says of the classes, before calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn.model.exporting.graph import Value, where
from marginlearn.model.methods.heads.prediction import _LISTED


@dataclass(frozen=True)
class Prediction:
    """The heads' record of that name, in a graph. A class with the score -inf pads the list."""

    classes: Value
    scores: Value
    evidence: list[Value]

    @classmethod
    def of(
        cls, classes: Ints, scores: Value, answers: Value, confidence: Value, *evidence: Value
    ) -> Self:
        """List the best classes. ``answers`` are positions in ``classes``."""
        keys = where(answers.equals(np.arange(len(classes))), -np.inf, -scores)
        best, sure = keys.smallest(min(_LISTED, len(classes)))[1], confidence.clip(1e-4, 1 - 1e-4)
        columns = [confidence, (sure / (1 - sure)).log(), *evidence]
        return cls(best.look_up(classes), scores.take_along(best), columns)

    @classmethod
    def of_shares(cls, classes: Ints, shares: Value) -> Self:
        return cls.of(classes, (shares + 1e-9).log(), shares.argmax(), shares.reduce("Max"))

    @property
    def answers(self) -> Value:
        return self.classes.columns(0, 1)
