"""`DeepMetric`'s ``loss`` is a name or a module. This is what follows from either."""

import copy
from typing import TYPE_CHECKING, Any

from torch import nn

from marginlearn._base.errors import InputError
from marginlearn.deep._losses.magnet import MagnetLoss
from marginlearn.deep._losses.pairs import ContrastiveLoss, CoSENTLoss, DDMLLoss, SupConLoss
from marginlearn.deep._losses.triplet.modules import TripletLoss

if TYPE_CHECKING:
    from marginlearn.deep._estimator import DeepMetric

LOSSES: dict[str, type[nn.Module]] = {
    "triplet": TripletLoss,
    "contrastive": ContrastiveLoss,
    "ddml": DDMLLoss,
    "magnet": MagnetLoss,
    "supcon": SupConLoss,
    "cosent": CoSENTLoss,
}


def is_kind(loss: Any, *kinds: type) -> bool:
    return issubclass(LOSSES.get(loss, type(loss)), kinds)


def is_on_sphere(metric: "DeepMetric", loss: Any) -> bool:
    """By default, where the loss sees only directions: it leaves the lengths to chance."""
    if metric.normalize != "auto":
        return bool(metric.normalize)
    if loss == "triplet" or (isinstance(loss, str) and metric.network == "multiscale"):
        return True
    return getattr(loss, "normalize", is_kind(loss, SupConLoss, CoSENTLoss))


def make_loss(metric: "DeepMetric", loss: Any, network: nn.Module, normalize: bool) -> nn.Module:
    if metric.margin is not None and loss not in ("triplet", "contrastive", "magnet"):
        raise InputError(
            "margin is for loss='triplet', 'contrastive' or 'magnet'; leave it out, or set it "
            "on the loss module."
        )
    if isinstance(loss, nn.Module):
        return copy.deepcopy(loss)
    settings: dict[str, Any] = {} if metric.margin is None else {"margin": metric.margin}
    if loss == "triplet":
        settings |= {"mining": metric.mining, "normalize": normalize}
    if loss == "ddml":
        settings["parameters"] = network.parameters()
    return LOSSES[loss](**settings)
