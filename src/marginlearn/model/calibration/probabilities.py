"""Calibrated probabilities for any head.

The chance that the head's answer is right is a logistic function of its evidence. The rest goes to
the other classes by a softmax of their scores. No parameter belongs to a class, so a calibration
outlasts the adding and removing of classes.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._scatter import reciprocal
from marginlearn.model.methods.heads.prediction import Prediction

# Which class is predicted.
LIKELIEST = "likeliest"
CAPPED = "capped"  # The head's answer, and no other class's probability may pass its own.
HEAD = "head"  # The head's answer, whatever its probability: the rule of formats 1 and 2.

_SHARPNESSES, _SMOOTHINGS = (1.0, 0.25, 0.5, 2.0, 4.0), (0.1, 0.003, 0.03, 0.3, 0.7)
_FEWEST_ERRORS = 10
# With fewer validation rows, overruling the head must help by two standard errors.
_STEADY_ROWS = 1000


@dataclass(frozen=True)
class Probabilities:
    classes: Ints  # as a `Prediction` lists them
    listed: Floats
    unlisted: Floats  # of each other class

    def of(self, codes: Ints) -> Floats:
        """Return the probability of one class for each row."""
        matches = self.classes == codes[:, None]
        return np.where(matches.any(axis=1), (self.listed * matches).sum(axis=1), self.unlisted)

    def dense(self, n_classes: int) -> Floats:
        values = np.repeat(self.unlisted[:, None], n_classes + 1, axis=1)
        np.put_along_axis(values, self.classes, self.listed, 1)  # The padding lands in the last.
        return values[:, :-1]

    def likeliest(self, class_weights: Floats | None = None) -> Ints:
        weighed = self.listed * (1 if class_weights is None else class_weights[self.classes])
        return self.classes[np.arange(len(weighed)), weighed.argmax(axis=1)]


@dataclass(frozen=True)
class Calibrator:
    """Turns a head's predictions into probabilities. ``sizes`` are those of the classes."""

    rule: str = CAPPED
    weights: Floats | None = None  # Without them, the head's own confidence stands.
    offset: float = 0.0
    sharpness: float = _SHARPNESSES[0]
    smoothing: float = _SMOOTHINGS[0]  # the share of the rest that is spread evenly

    @classmethod
    def fit(
        cls, prediction: Prediction, truth: Ints, sizes: Ints, balanced: bool, overrules: bool
    ) -> Self:
        """Calibrate on out-of-fold predictions. The head is overruled if told or if it helps."""
        is_right, weights = prediction.answers == truth, row_weights(truth, balanced)
        fitted = cls(LIKELIEST)
        fitted = fitted.refit(fitted.evidence(prediction, sizes), is_right, weights)
        if len(sizes) > 2 and np.sum(~is_right) >= _FEWEST_ERRORS:
            errors = Prediction(*(each[~is_right] for each in vars(prediction).values()))
            grid = [
                replace(fitted, sharpness=sharpness, smoothing=smoothing)
                for sharpness, smoothing in itertools.product(_SHARPNESSES, _SMOOTHINGS)
            ]
            chances = [each.probabilities(errors, sizes).of(truth[~is_right]) for each in grid]
            fitted = grid[(np.log(np.add(chances, 1e-300)) * weights[~is_right]).sum(1).argmax()]
        gains = (fitted.probabilities(prediction, sizes).likeliest() == truth) - 1.0 * is_right
        helps = gains.sum() > (len(gains) < _STEADY_ROWS) * 2 * np.linalg.norm(gains)
        return fitted if overrules or helps else replace(fitted, rule=CAPPED)

    def evidence(self, prediction: Prediction, sizes: Ints) -> Floats:
        """Add the answer's lead over the runner-up, in score and size, to the head's evidence."""
        if self.rule == HEAD:
            return prediction.evidence
        lead = np.arcsinh(np.subtract(*prediction.scores[:, :2].T).clip(-1e9, 1e9))
        first, second = sizes[prediction.classes[:, :2].T]
        # Rounded, so that classes of about one size give no evidence.
        excess = np.round(4 * (first - second) / (first + second)) / 4
        return np.column_stack([prediction.evidence, lead, excess])

    def refit(self, evidence: Floats, is_right: Bools, weights: Floats) -> Self:
        """Fit the confidence. Platt's smoothed targets keep it short of certainty."""
        from sklearn.linear_model import LogisticRegression  # Only fitting waits for it.

        n_right, n_wrong = is_right.sum(), np.sum(~is_right)
        targets = np.where(is_right, (n_right + 1) / (n_right + 2), 1 / (n_wrong + 2))
        mean, deviations = evidence.mean(axis=0), evidence.std(axis=0)
        scales = reciprocal(np.where(deviations > 1e-6, deviations, 0))
        while True:
            fitted = LogisticRegression(max_iter=1000).fit(
                np.tile((evidence - mean) * scales, (2, 1)),
                np.repeat([1, 0], len(targets)),
                np.append(targets * weights, (1 - targets) * weights),
            )
            # More evidence must never count against an answer, or a row that equals a stored one,
            # whose evidence is beyond any that was observed, could be turned to another class.
            signed = fitted.coef_[0, :-1]  # The last column, the lead in size, may go either way.
            if self.rule == HEAD or signed.min() >= 0:
                break
            scales[signed.argmin()] = 0
        slopes = fitted.coef_[0] * scales
        return replace(self, weights=slopes, offset=float(fitted.intercept_[0] - slopes @ mean))

    def probabilities(self, prediction: Prediction, sizes: Ints) -> Probabilities:
        confidence, even = prediction.evidence[:, :1], 1 / (len(sizes) - 1)
        if self.weights is not None:
            confidence = expit(self.evidence(prediction, sizes) @ self.weights + self.offset)[
                :, None
            ]
        elif self.rule != HEAD:  # A unanimous vote is still no certainty.
            confidence = confidence + self.smoothing * (1 / len(sizes) - confidence)
        shares = softmax(self.sharpness * prediction.scores[:, 1:], axis=1)
        smoothing = np.full_like(confidence, self.smoothing)
        if self.rule == CAPPED:  # The rest is spread more evenly, until no share passes the answer.
            confidence = confidence.clip(1 / len(sizes) + 1e-6)
            excess = shares[:, :1] - (confidence - 1e-7) / (1 + 1e-12 - confidence)
            smoothing = (excess / (shares[:, :1] - even).clip(1e-12)).clip(smoothing, 1)
        unlisted = (1 - confidence) * smoothing * even
        others = (1 - confidence) * (1 - smoothing) * shares + unlisted
        listed = np.hstack([confidence, np.where(prediction.classes[:, 1:] < 0, 0, others)])
        return Probabilities(prediction.classes, listed, unlisted[:, 0])

    def answers(self, probabilities: Probabilities, class_weights: Floats) -> Ints:
        if self.rule == HEAD:
            return probabilities.classes[:, 0]
        return probabilities.likeliest(class_weights)


def row_weights(truth: Ints, balanced: bool) -> Floats:
    """Weigh rows, with a mean of 1: equally, or so that all classes count alike."""
    weights = 1 / np.bincount(truth)[truth] if balanced else np.ones(len(truth))
    return weights / weights.mean()
