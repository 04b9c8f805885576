"""The table of methods. A new learner needs one line here, and nothing else in this package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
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
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.model import _costs as costs
from marginlearn.model import _heads as heads
from marginlearn.model._logistic import Blend, Logistic
from marginlearn.neighbors import NearestClusterClassifier, NeighborsClassifier
from marginlearn.svm import SVC, LinearSVC


@dataclass(frozen=True)
class Method:
    estimator: type | None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    cost: Callable[[costs.Shape], float] = costs.unknown  # of one fit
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
    learns_from: tuple[str, ...] = ("label",)
    # Settings that are chosen on validation rows, each with its values from boldest to gentlest.
    # ``n_passes`` has none listed, because one fit goes through them all.
    searched: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    for_open_set: Mapping[str, Any] = field(default_factory=dict)  # in place of the defaults


@dataclass(frozen=True)
class Head(Method):
    # Gives each row's class and the evidence for it.
    answer: Callable[[Any, Any], heads.Answers] = heads.answer_by_shares
    # Given the estimator and the user's settings, finds further ones on validation folds.
    search: Callable[[Any, Mapping[str, Any], list[heads.Sides]], dict[str, Any]] | None = None
    search_cost: Callable[[costs.Shape], float] = costs.nothing  # for one fold
    # Applies those of the found settings that depend on the vectors.
    adapt: Callable[[Any, Mapping[str, Any], Floats], None] | None = None
    # Fitting has two steps: what a model stores, and what it redoes from the gallery when opened.
    prepare: Callable[[Any, Any, Ints], Any] = lambda head, X, y: head.fit(X, y)
    attach: Callable[[Any, Any, Ints], Any] = lambda head, X, y: head
    reads: str = "embeddings"


_PAIRS = ("label", "same", "score")
_TRIPLETS = ("label", "triplet")
_ANYTHING = (*_PAIRS, "triplet")

METRICS = {
    "none": Metric(None, cost=costs.nothing, learns_from=_ANYTHING),
    "covariance": Metric(Covariance, {"within_class": True, "shrinkage": "auto"}, costs.covariance),
    "lmnn": Metric(LMNN, cost=costs.lmnn, searched={"n_passes": ()}),
    "adapter": Metric(
        LinearAdapter,
        cost=costs.adapter,
        learns_from=_ANYTHING,
        searched={
            "adapter_penalty": (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1),
            "temperature": (0.1, 0.2),
        },
        for_open_set={"adapter_loss": "nca"},
    ),
    "mmc": Metric(MMC, cost=costs.constrained, learns_from=_PAIRS),
    "nca": Metric(NCA),
    "itml": Metric(ITML, cost=costs.constrained, learns_from=_PAIRS),
    "lfda": Metric(LFDA),
    "pair-metric": Metric(PairMetric, cost=costs.constrained, learns_from=_PAIRS),
    "triplet-metric": Metric(TripletMetric, cost=costs.constrained, learns_from=_TRIPLETS),
    "kernel-lmnn": Metric(KernelMetric, inner=LMNN),
    **{
        loss: Metric(DeepMetric, cost=costs.network, fixed={"loss": loss}, learns_from=forms)
        for loss, forms in {
            "contrastive": ("label", "same", "triplet"),
            "ddml": ("label", "same", "triplet"),
            "triplet": _ANYTHING,
            "magnet": ("label",),
            "supcon": _ANYTHING,
            "cosent": _ANYTHING,
        }.items()
    },
}
HEADS = {
    "knn": Head(
        NeighborsClassifier,
        cost=costs.nothing,
        answer=heads.answer_by_vote,
        prepare=lambda knn, X, y: knn,
        attach=lambda knn, X, y: clone(knn)._fit(X, y, keep=True),
    ),
    "energy": Head(EnergyClassifier, inner=LMNN, answer=heads.answer_by_scores),
    "multi-metric": Head(MultiMetricLMNN),
    "clusters": Head(NearestClusterClassifier, cost=costs.clusters),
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
    "logistic": Head(
        Logistic,
        cost=costs.logistic,
        search=heads.search_logistic,
        search_cost=costs.logistic_search,
    ),
    "blend": Head(Blend, cost=costs.logistic, attach=Blend.attach, reads="both"),
}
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


def method_of(head: Any) -> Head:
    return next(each for each in HEADS.values() if each.estimator is type(head))
