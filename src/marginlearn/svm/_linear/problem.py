"""The one problem behind the linear classifier and regressor. Each row's score ``wᵀxᵢ`` should lie
in an interval: [1, ∞) or (−∞, −1] for a class, and [y − ε, y + ε] for a number::

    primal:  ½‖w‖² + Σ Cᵢ rᵢ,   where rᵢ is the distance from the score to the interval
    dual:    Σ βᵢ bᵢ − ½‖Σ βᵢxᵢ‖²,   with |βᵢ| ≤ Cᵢ

``bᵢ`` is the interval's lower end where ``βᵢ > 0``, and its upper end where ``βᵢ < 0``. A squared
loss has ``rᵢ²`` in the primal, and ``−Σ βᵢ² / 4Cᵢ`` in the dual in place of the bound.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.svm._linear.compiling import inlined, subroutine


class Problem(NamedTuple):
    lower: Floats
    upper: Floats
    costs: Floats  # all above 0
    squared: bool


@dataclass
class Solution:
    """A solver's starting point, which it improves in place."""

    w: Floats
    beta: Floats
    n_steps: int = 0
    duality_gap: float = np.inf
    converged: bool = False


@inlined
def shrink(toward_lower: float, toward_upper: float, bound: float) -> float:
    """Return a row's best ``β``, from its best values were the target either end alone."""
    above = toward_lower if toward_lower > 0 else 0.0
    below = toward_upper if toward_upper < 0 else 0.0
    return (above if above < bound else bound) + (below if below > -bound else -bound)


@inlined
def loss_and_gap(
    score: float, beta: float, lower: float, upper: float, cost: float, squared: bool
) -> tuple[float, float]:
    """Return a row's terms of the primal and of primal − dual. Neither is negative."""
    distance = shrink(lower - score, upper - score, np.inf)
    loss = cost * (distance * distance if squared else abs(distance))
    end = lower if beta > 0 else (upper if beta < 0 else score)
    return loss, loss + beta * (score - end + (beta / (4 * cost) if squared else 0.0))


@subroutine
def total_loss_and_gap(problem: Problem, scores: Floats, beta: Floats) -> tuple[float, float]:
    """Sum the rows' terms. With ``½‖w − Σ βᵢxᵢ‖²``, the second sum is primal − dual."""
    lower, upper, costs, squared = problem
    total_loss = total_gap = 0.0
    for i in range(len(scores)):
        loss, gap = loss_and_gap(scores[i], beta[i], lower[i], upper[i], costs[i], squared)
        total_loss, total_gap = total_loss + loss, total_gap + gap
    return total_loss, total_gap
