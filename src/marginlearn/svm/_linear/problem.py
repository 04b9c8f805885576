"""The two-class linear SVM. The intercept is one more feature, so it is penalised too::

    primal:  ½‖w‖² + Σ Cᵢ loss(mᵢ),   with the shortfall mᵢ = 1 − yᵢ wᵀxᵢ
    dual:    Σ αᵢ − ½‖Σ αᵢyᵢxᵢ‖²,     less Σ αᵢ² / 4Cᵢ for the squared hinge

``loss(m)`` is ``max(0, m)`` with ``0 ≤ αᵢ ≤ Cᵢ``, or its square with ``0 ≤ αᵢ``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats


@dataclass(frozen=True)
class Problem:
    X: Any  # dense, or CSR
    signs: Floats
    costs: Floats  # all above 0
    squared: bool

    def shortfalls(self, w: Floats) -> Floats:
        return 1 - self.signs * (self.X @ w)

    def weights_of(self, alpha: Floats) -> Floats:
        return (alpha * self.signs) @ self.X

    def loss(self, shortfalls: Floats) -> float:
        hinges = np.maximum(shortfalls, 0)
        return float(self.costs @ (hinges * hinges if self.squared else hinges))

    def reward(self, alpha: Floats) -> float:
        """The dual without its term in ``w``."""
        return float(alpha.sum() - (alpha @ (alpha / self.costs) / 4 if self.squared else 0))

    def duality_gap(self, w: Floats, alpha: Floats) -> float:
        implied = self.weights_of(alpha)
        primal = w @ w / 2 + self.loss(self.shortfalls(w))
        return max(0.0, float(1 - (self.reward(alpha) - implied @ implied / 2) / primal))


@dataclass(frozen=True)
class Solution:
    w: Floats
    alpha: Floats
    n_steps: int
    duality_gap: float
    converged: bool
