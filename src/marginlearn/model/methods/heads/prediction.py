"""What a head says of some rows, before calibration."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit, softmax

from marginlearn._base.arrays import Floats, Ints

# Only so many classes are listed for a row, so that thousands of classes cost no more.
_LISTED = 16


@dataclass(frozen=True)
class Prediction:
    """Each row's likeliest classes. The head's answer is first, and -1 pads the list."""

    classes: Ints
    scores: Floats  # on the scale of log odds
    evidence: Floats  # columns from which calibration tells whether the answer is right

    @classmethod
    def of(
        cls,
        classes: Ints,
        scores: Floats,
        answers: Ints,
        confidence: Floats,
        *evidence: Floats,
    ) -> Self:
        """List the best of ``classes``, by row or for all. ``confidence`` lies from 0 to 1."""
        classes = np.broadcast_to(classes, scores.shape)
        keys = np.where((classes == answers[:, None]) & (scores > -np.inf), -np.inf, -scores)
        best = np.argpartition(keys, min(_LISTED, keys.shape[1]) - 1)[:, :_LISTED]
        best = np.take_along_axis(best, np.take_along_axis(keys, best, 1).argsort(kind="stable"), 1)
        listed = np.full((len(scores), _LISTED), -np.inf)
        listed[:, : best.shape[1]] = np.take_along_axis(scores, best, 1)
        names = np.full(listed.shape, -1)
        names[:, : best.shape[1]] = np.take_along_axis(classes, best, 1)
        columns = [confidence, logit(confidence.clip(1e-4, 1 - 1e-4)), *evidence]
        return cls(np.where(listed > -np.inf, names, -1), listed, np.column_stack(columns))

    @classmethod
    def of_shares(cls, classes: Ints, shares: Floats) -> Self:
        """Make it from a share for each class, as ``predict_proba`` gives."""
        answers = classes[shares.argmax(axis=1)]
        return cls.of(classes, np.log(shares + 1e-9), answers, shares.max(axis=1))

    @classmethod
    def of_decisions(cls, classes: Ints, values: Floats) -> Self:
        """Make it from what ``decision_function`` gives."""
        scores = np.column_stack([-values, values]) if values.ndim == 1 else 2 * values
        confidence = softmax(scores, axis=1).max(axis=1)
        return cls.of(classes, scores, classes[scores.argmax(axis=1)], confidence)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    @property
    def answers(self) -> Ints:
        return self.classes[:, 0]


def joined(parts: list[Any]) -> Any:
    """Join what a head gave for blocks of rows: predictions of classes, or arrays of numbers."""
    return Prediction.joined(parts) if isinstance(parts[0], Prediction) else np.concatenate(parts)


def taken(prediction: Any, rows: Ints) -> Any:
    """Return what a head gave for some of its rows."""
    if isinstance(prediction, Prediction):
        return Prediction(*(each[rows] for each in vars(prediction).values()))
    return prediction[rows]
