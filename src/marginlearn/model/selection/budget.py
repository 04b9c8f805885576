"""Share a fit's time among the candidates, by estimates and never by the clock.

Cross-validation may take the budget. The winner's fits on all rows may take some more, so that
with scoring and calibration the whole ends within twice the budget.
"""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from marginlearn._base.errors import option_name
from marginlearn.model.methods.costs import Shape, scoring
from marginlearn.model.selection.candidates import Candidate, Candidates

_REFIT_SHARE = 0.35  # of the budget, for the last fits of the metric and again of the head
_MINOR_SHARE = 0.25  # for a method that is only calibrated, or is only a reference
_MOST_FITS = 6
# Beside a head that calibrates itself by leave-one-out, folds serve mainly to choose the metric.
_ROWS_BESIDE_ONE_FIT = 1200
_NOTICEABLE_SECONDS = 3


@dataclass
class Budget:
    seconds: float
    whole: Shape
    fold: Shape  # of a fold's training examples
    n_refits: int
    is_independent: bool = False  # Then a head with leave-one-out needs no folds.
    n_folds: int = 1
    spent: float = 0.0
    left_out: dict[str, float] = field(default_factory=dict)  # with the budget that each needs

    def most_folds(self, candidates: Candidates) -> float:
        """Return on how many folds all the candidates could be tried."""
        metrics = [candidates.of_metric(name) for name in candidates.metrics]
        tried = [candidates.with_head(metrics[-1], *each) for each in candidates.heads]
        skipped = [name for each in tried for name in candidates.superseded_by(each.implementation)]
        heads = [c.implementation for c in tried if not (self._fits_once(c) or c.head in skipped)]
        searches = sum(head.search_cost(self.fold) for head in heads)
        each_fold = sum(head.method.cost(self.fold) for head in heads) + sum(
            self._metric_cost(each) * (2 + len(each.open_settings) if each.open_settings else 1)
            for each in metrics
        )
        has_choice = candidates.is_auto or searches or metrics[0].open_settings
        most = (self.seconds * (1 if has_choice else _MINOR_SHARE) - searches) / (each_fold + 1e-9)
        if not any(map(self._fits_once, tried)):
            return most
        return min(most, np.ceil(_ROWS_BESIDE_ONE_FIT / max(1, self.fold.n / 4)))  # of five folds

    def warn_if_too_small(self, first: Candidate) -> None:
        """Say so, before the work, if even the cheapest method will overrun."""
        seconds = (1 + self.n_refits) * self._whole_cost(first, n_passes=1)
        if seconds > max(2 * self.seconds, _NOTICEABLE_SECONDS):
            warnings.warn(
                f"Fitting and scoring {first.name} alone may take about {seconds:,.0f} seconds on "
                f"two cores, which is past {option_name('time_budget')}; use fewer rows to be "
                "quicker.",
                stacklevel=2,
            )

    def reserve_metric(self, candidate: Candidate, is_needed: bool) -> int:
        """Return how many settings a metric may try: with half of what is left, or 0."""
        cost = self._metric_cost(candidate) * self.n_folds
        refit = candidate.metric_cost(self.whole) * self.n_refits
        if not (is_needed or self._admits(candidate, cost, refit)):
            return 0
        most = (self.seconds - self.spent) / 2 / (cost + 1e-9)
        if "n_passes" in candidate.open_settings:  # The last fits take as many.
            most = min(most, 2 * _REFIT_SHARE * self.seconds / (refit + 1e-9))
        count = int(np.clip(most, 1, _MOST_FITS if candidate.open_settings else 1))
        self.spent += count * cost
        return count

    def settle_metrics(self, tried: list[Candidate], error: float) -> None:
        """Take back what the metrics did not use. A vote's error tells the heads' difficulty."""
        self.spent = self.n_folds * sum(map(self._metric_cost, tried))
        self.whole, self.fold = (replace(each, error=error) for each in (self.whole, self.fold))

    def reserve_head(self, candidate: Candidate, is_needed: bool, is_reference: bool) -> int:
        """Return on how many folds a head may search its settings, or 0 if it is left out."""
        head = candidate.implementation
        cost, search = head.method.cost(self.fold) * self.n_folds, head.search_cost(self.fold)
        refit = head.method.cost(self.whole) * self.n_refits
        if self._fits_once(candidate):
            # Its one fit is also the first of the last fits, and so may take the budget's time.
            cost, refit = head.method.cost(self.whole) * self.n_refits, 0
        if is_reference and cost + search + refit > _MINOR_SHARE * self.seconds:
            return 0
        if not (is_needed or is_reference or self._admits(candidate, cost + search, refit)):
            return 0
        most = 1 if is_reference else (self.seconds - self.spent - cost) / 4 / (search + 1e-9)
        count = int(np.clip(most, 1, self.n_folds))
        self.spent += cost + count * search
        return count

    def allows_again(self, winner: Candidate) -> bool:
        """Say whether the winner is cheap enough to cross-validate again, on all the rows."""
        cost = self._whole_cost(winner, winner.metric_settings.get("n_passes") or 1)
        return cost * self.n_folds <= _MINOR_SHARE * self.seconds

    def warn_of_left_out(self) -> None:
        if self.left_out:
            enough = 2 * (self.spent + sum(self.left_out.values()))
            warnings.warn(
                f"auto left out {', '.join(self.left_out)}; raise {option_name('time_budget')} to "
                f"{np.ceil(enough):.0f} to try everything.",
                stacklevel=2,
            )

    def _whole_cost(self, candidate: Candidate, n_passes: int) -> float:
        """Estimate fitting a candidate on all the examples, and scoring it."""
        head = candidate.implementation.method.cost(self.whole) if candidate.head else 0
        return candidate.metric_cost(self.whole) * n_passes + head + scoring(self.whole)

    def _fits_once(self, candidate: Candidate) -> bool:
        return candidate.has_leave_one_out and self.is_independent

    def _metric_cost(self, candidate: Candidate) -> float:
        return candidate.metric_cost(self.fold) + scoring(self.fold)

    def _admits(self, candidate: Candidate, cost: float, refit: float) -> bool:
        fits = cost <= max(self.seconds - self.spent, 0) and refit <= _REFIT_SHARE * self.seconds
        if not fits:
            self.left_out[candidate.name] = max(cost, refit / _REFIT_SHARE / 2)
        return fits
