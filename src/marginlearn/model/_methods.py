"""The table of methods. A new learner needs one line here, and nothing else in this package."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.checks import check_choice
from marginlearn._base.errors import InputError, quoted, suggestion
from marginlearn.mahalanobis import LMNN, Covariance
from marginlearn.neighbors import NeighborsClassifier


@dataclass(frozen=True)
class Method:
    estimator: type | None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Rough seconds for one fit on two cores, from the numbers of rows and features.
    cost: Callable[[int, int], float] = lambda n, d: 0.0
    # For a learner whose ``n_passes`` is chosen on validation rows: fits, yielding after each.
    fit_passes: Callable[[Any, Floats, Labels], Iterator[int]] | None = None

    @property
    def setting_names(self) -> list[str]:
        return list(self.estimator().get_params()) if self.estimator else []

    def build(self, settings: Mapping[str, Any]) -> Any:
        """Make the estimator, with those of the settings that it takes."""
        own = {name: settings[name] for name in self.setting_names if name in settings}
        return self.estimator(**{**self.defaults, **own}) if self.estimator else None


def _lmnn_cost(n: int, d: int) -> float:
    return 3e-11 * n * n * (d + 16) + 6e-9 * n * d * (d + 100)


def _covariance_cost(n: int, d: int) -> float:
    return 2e-10 * d * d * (n + 4 * d)


# Simplest first: `auto` prefers the earlier of two that score the same.
METRICS = {
    "none": Method(None),
    "covariance": Method(Covariance, {"within_class": True, "shrinkage": "auto"}, _covariance_cost),
    "lmnn": Method(LMNN, cost=_lmnn_cost, fit_passes=LMNN._fit_passes),
}
HEADS = {
    "knn": Method(NeighborsClassifier),
}
BASELINE = "none"
DEFAULT_HEAD = "knn"

# These follow from other flags, or mean nothing for a model that is fitted once.
NOT_SETTABLE = {"n_components", "n_jobs", "random_state", "verbose", "warm_start"}


@dataclass(frozen=True)
class Recipe:
    """A metric and a head, with settings for whichever of the two takes them."""

    metric: str
    head: str
    settings: Mapping[str, Any]

    @property
    def name(self) -> str:
        if self.head == DEFAULT_HEAD:
            return self.metric
        return self.head if self.metric == BASELINE else f"{self.metric}+{self.head}"


def candidate_recipes(
    method: str, settings: Mapping[str, Any], dimensions: int | None, seed: int
) -> list[Recipe]:
    """What ``method`` stands for: one recipe, or for "auto" all that could apply."""
    metrics, head = _parse(method)
    if dimensions is not None:
        metrics = [name for name in metrics if "n_components" in METRICS[name].setting_names]
        if not metrics:
            raise InputError(f"Method {quoted(method)} learns no map, so it takes no --dimensions.")
    methods = [HEADS[head], *(METRICS[name] for name in metrics)]
    known = sorted({name for each in methods for name in each.setting_names} - NOT_SETTABLE)
    for name in settings:
        if name not in known:
            hint = suggestion(name, known)
            raise InputError(f"Method {quoted(method)} has no setting {quoted(name)}. {hint}")
    settings = {**settings, "n_components": dimensions, "random_state": seed}
    return [Recipe(metric, head, settings) for metric in metrics]


def _parse(method: str) -> tuple[list[str], str]:
    metric, plus, head = (part.strip() for part in str(method).lower().partition("+"))
    if plus:
        check_choice("The metric before '+'", metric, METRICS)
        check_choice("The head after '+'", head, HEADS)
        return [metric], head
    check_choice("--method", metric, ["auto", *METRICS, *HEADS])
    if metric in HEADS:
        return [BASELINE], metric
    return list(METRICS) if metric == "auto" else [metric], DEFAULT_HEAD
