"""The table of methods. A new learner needs one line here, and nothing else in this package."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any, Self

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import check_choice
from marginlearn._base.errors import InputError, quoted, suggestion
from marginlearn.deep import DeepMetric
from marginlearn.mahalanobis import (
    ITML,
    LFDA,
    LMNN,
    MMC,
    NCA,
    Covariance,
    EnergyClassifier,
    KernelMetric,
    MultiMetricLMNN,
    PairMetric,
    TripletMetric,
)
from marginlearn.model import _costs as costs
from marginlearn.model import _heads as heads
from marginlearn.neighbors import NearestClusterClassifier, NeighborsClassifier
from marginlearn.svm import SVC, LinearSVC


@dataclass(frozen=True)
class Method:
    estimator: type | None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    cost: Callable[[costs.Shape], float] = costs.nothing  # of one fit, for those that `auto` tries
    inner: type | None = None  # an estimator that is the first argument, and shares the settings
    fixed: Mapping[str, Any] = field(default_factory=dict)  # what makes it this method

    @property
    def setting_names(self) -> list[str]:
        return [name for name in flat_settings(self.build({})) if name not in self.fixed]

    def build(self, settings: Mapping[str, Any]) -> Any:
        """Make the estimator, with those of the settings that it takes."""
        if self.estimator is None:
            return None
        inner = [Method(self.inner).build(settings)] if self.inner else []
        names = list(signature(self.estimator).parameters)[len(inner) :]
        own = {name: settings[name] for name in names if name in settings}
        return self.estimator(*inner, **{**self.defaults, **own, **self.fixed})


def flat_settings(estimator: Any) -> dict[str, Any]:
    """Its arguments and an inner estimator's, under the names that `--set` takes."""
    settings = {} if estimator is None else estimator.get_params()
    return {
        name.rpartition("__")[2]: value
        for name, value in settings.items()
        if not hasattr(value, "get_params")
    }


@dataclass(frozen=True)
class Metric(Method):
    # For a learner whose ``n_passes`` is chosen on validation rows: fits, yielding after each.
    fit_passes: Callable[[Any, Floats, Ints], Iterator[int]] | None = None


@dataclass(frozen=True)
class Head(Method):
    # Gives each row's class and a confidence.
    answer: Callable[[Any, Floats], tuple[Ints, Floats]] = heads.answer_by_shares
    # Given the estimator and the user's settings, finds further ones on validation folds.
    search: Callable[[Any, Mapping[str, Any], list[heads.Fold]], dict[str, Any]] | None = None
    search_cost: Callable[[costs.Shape], float] = costs.nothing  # for one fold
    # Applies those of the found settings that depend on the vectors.
    adapt: Callable[[Any, Mapping[str, Any], Floats], None] | None = None


METRICS = {
    "none": Metric(None),
    "covariance": Metric(Covariance, {"within_class": True, "shrinkage": "auto"}, costs.covariance),
    "lmnn": Metric(LMNN, cost=costs.lmnn, fit_passes=LMNN._fit_passes),
    "mmc": Metric(MMC),
    "nca": Metric(NCA),
    "itml": Metric(ITML),
    "lfda": Metric(LFDA),
    "pair-metric": Metric(PairMetric),
    "triplet-metric": Metric(TripletMetric),
    "kernel-lmnn": Metric(KernelMetric, inner=LMNN),
    **{
        loss: Metric(DeepMetric, fixed={"loss": loss})
        for loss in ["contrastive", "ddml", "triplet", "magnet", "supcon", "cosent"]
    },
}
HEADS = {
    "knn": Head(NeighborsClassifier),
    "energy": Head(EnergyClassifier, inner=LMNN, answer=heads.answer_by_scores),
    "multi-metric": Head(MultiMetricLMNN),
    "clusters": Head(NearestClusterClassifier),
    "svm": Head(
        SVC,
        cost=costs.svm,
        answer=heads.answer_by_duels,
        search=heads.search_svm,
        search_cost=costs.svm_search,
        adapt=heads.adapt_svm,
    ),
    "linear-svm": Head(
        LinearSVC,
        cost=costs.linear_svm,
        answer=heads.answer_by_scores,
        search=heads.search_linear_svm,
        search_cost=costs.linear_svm_search,
    ),
}
# Simplest first: of two that score the same, `auto` prefers the earlier.
_AUTO = ["none", "covariance", "lmnn", "linear-svm", "svm", "lmnn+svm"]
BASELINE = "none"
DEFAULT_HEAD = "knn"

# These follow from other flags, or would carry over from one of a model's fits to the next.
NOT_SETTABLE = {
    "checkpoint",
    "device",
    "n_components",
    "n_jobs",
    "random_state",
    "verbose",
    "warm_start",
}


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

    def having(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, settings={**self.settings, **settings})


def candidate_recipes(
    method: str, settings: Mapping[str, Any], dimensions: int | None, seed: int, device: str
) -> list[Recipe]:
    """What ``method`` stands for: one recipe, or for "auto" all that could apply."""
    name = str(method).strip().lower()
    pairs = [_parse(each) for each in (_AUTO if name == "auto" else [name])]
    if dimensions is not None:
        pairs = [pair for pair in pairs if "n_components" in METRICS[pair[0]].setting_names]
        if not pairs:
            raise InputError(f"Method {quoted(method)} learns no map, so it takes no --dimensions.")
    stages = [stage for metric, head in pairs for stage in (METRICS[metric], HEADS[head])]
    known = sorted({name for stage in stages for name in stage.setting_names} - NOT_SETTABLE)
    for name, value in settings.items():
        if name not in known:
            raise InputError(
                f"Method {quoted(method)} has no setting {quoted(name)}. {suggestion(name, known)}"
            )
        # A head sees rows as vectors and classes as numbers, and never the user's own.
        if isinstance(value, dict) or (name, str(value)) == ("kernel", "precomputed"):
            raise InputError(
                f"A model cannot take {name}={value!r}; use the estimator itself for that."
            )
    settings = {**settings, "n_components": dimensions, "random_state": seed, "device": device}
    return [Recipe(metric, head, settings) for metric, head in pairs]


def _parse(method: str) -> tuple[str, str]:
    metric, plus, head = (part.strip() for part in method.partition("+"))
    if plus:
        check_choice("The metric before '+'", metric, METRICS)
        check_choice("The head after '+'", head, HEADS)
        return metric, head
    check_choice("--method", metric, ["auto", *METRICS, *HEADS])
    return (BASELINE, metric) if metric in HEADS else (metric, DEFAULT_HEAD)
