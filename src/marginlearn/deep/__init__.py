"""Deep metric learning on PyTorch: losses, miners, samplers, and one training loop for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from marginlearn._base.errors import require_extra
from marginlearn.deep._estimator import DeepMetric

if TYPE_CHECKING:
    from marginlearn.deep._augmentation import Augmentation
    from marginlearn.deep._distributed.gathering import gather_batch
    from marginlearn.deep._losses.magnet import MagnetLoss
    from marginlearn.deep._losses.pairs import (
        ContrastiveLoss,
        CoSENTLoss,
        DDMLLoss,
        MultiSimilarityLoss,
        SupConLoss,
    )
    from marginlearn.deep._losses.proxies import ArcFaceLoss, ProxyAnchorLoss
    from marginlearn.deep._losses.triplet.modules import TripletLoss, TripletMiner
    from marginlearn.deep._sampling.balanced import ClassBalancedSampler
    from marginlearn.deep._sampling.hard import HardTripletSampler
    from marginlearn.deep._sampling.magnet import MagnetSampler
    from marginlearn.deep._sampling.reservoir import ReservoirTripletSampler

__all__ = [
    "ArcFaceLoss",
    "Augmentation",
    "ClassBalancedSampler",
    "CoSENTLoss",
    "ContrastiveLoss",
    "DDMLLoss",
    "DeepMetric",
    "HardTripletSampler",
    "MagnetLoss",
    "MagnetSampler",
    "MultiSimilarityLoss",
    "ProxyAnchorLoss",
    "ReservoirTripletSampler",
    "SupConLoss",
    "TripletLoss",
    "TripletMiner",
    "gather_batch",
]

# `Model` lists `DeepMetric` among its methods, and must work without torch.
_MODULE_OF = {
    "ArcFaceLoss": "_losses.proxies",
    "Augmentation": "_augmentation",
    "ClassBalancedSampler": "_sampling.balanced",
    "CoSENTLoss": "_losses.pairs",
    "ContrastiveLoss": "_losses.pairs",
    "DDMLLoss": "_losses.pairs",
    "HardTripletSampler": "_sampling.hard",
    "MagnetLoss": "_losses.magnet",
    "MagnetSampler": "_sampling.magnet",
    "MultiSimilarityLoss": "_losses.pairs",
    "ProxyAnchorLoss": "_losses.proxies",
    "ReservoirTripletSampler": "_sampling.reservoir",
    "SupConLoss": "_losses.pairs",
    "TripletLoss": "_losses.triplet.modules",
    "TripletMiner": "_losses.triplet.modules",
    "gather_batch": "_distributed.gathering",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("deep", name)
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
