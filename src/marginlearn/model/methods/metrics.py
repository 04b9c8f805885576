"""The table of metrics. A new learner needs one line here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from marginlearn.deep import DeepMetric
from marginlearn.kernels._metric import RecursiveFeatureMachine
from marginlearn.mahalanobis import (
    ITML,
    LFDA,
    LMNN,
    LSML,
    MLKR,
    MMC,
    NCA,
    RCA,
    SCML,
    SDML,
    Covariance,
    KernelMetric,
    PairMetric,
    TripletMetric,
)
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.model.methods import costs
from marginlearn.model.methods.heads import NUMBERS
from marginlearn.model.methods.method import Method
from marginlearn.retrieval._adapter import QueryAdapter


@dataclass(frozen=True)
class Metric(Method):
    learns_from: tuple[str, ...] = ("labels",)
    # Settings that are chosen on validation rows, each with its values from boldest to gentlest.
    # ``n_passes`` has none listed, because one fit goes through them all.
    searched: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    for_open_set: Mapping[str, Any] = field(default_factory=dict)  # in place of the defaults


_PAIRS = ("labels", "pairs", "grades")
_TRIPLETS = ("labels", "triplets")
_ANYTHING = (*_PAIRS, "triplets")

BASELINE = "none"
METRICS = {
    BASELINE: Metric(None, cost=costs.nothing, learns_from=(*_ANYTHING, "clicks", "nothing")),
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
    "query-adapter": Metric(
        QueryAdapter,
        cost=costs.query_adapter,
        learns_from=("clicks",),
        searched={"query_penalty": (3.0, 10.0, 100.0)},
    ),
    "rfm": Metric(RecursiveFeatureMachine, cost=costs.recursive_features),
    "mmc": Metric(MMC, cost=costs.constrained, learns_from=_PAIRS),
    "nca": Metric(NCA),
    "itml": Metric(ITML, cost=costs.constrained, learns_from=_PAIRS),
    "lfda": Metric(LFDA),
    "rca": Metric(RCA, cost=costs.covariance, learns_from=_PAIRS),
    "lsml": Metric(LSML, cost=costs.near_prior, learns_from=_TRIPLETS),
    "scml": Metric(SCML, cost=costs.lmnn, learns_from=_TRIPLETS),
    "sdml": Metric(SDML, cost=costs.near_prior, learns_from=_PAIRS),
    "mlkr": Metric(MLKR, learns_from=(NUMBERS,)),
    "pair-metric": Metric(PairMetric, cost=costs.constrained, learns_from=_PAIRS),
    "triplet-metric": Metric(TripletMetric, cost=costs.constrained, learns_from=_TRIPLETS),
    "kernel-lmnn": Metric(KernelMetric, inner=LMNN),
    **{
        loss: Metric(DeepMetric, cost=costs.network, fixed={"loss": loss}, learns_from=examples)
        for loss, examples in {
            "contrastive": ("labels", "pairs", "triplets"),
            "ddml": ("labels", "pairs", "triplets"),
            "triplet": _ANYTHING,
            "magnet": ("labels",),
            "supcon": _ANYTHING,
            "cosent": _ANYTHING,
            "multi-similarity": ("labels", "pairs", "triplets"),
            "proxy-anchor": ("labels",),
            "arcface": ("labels",),
        }.items()
    },
}
