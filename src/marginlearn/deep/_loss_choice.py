"""Resolve `DeepMetric`'s ``loss``, which is a name or a module."""

import copy
from typing import Any

from torch import nn

from marginlearn._base.errors import InputError
from marginlearn.deep._losses.magnet import MagnetLoss
from marginlearn.deep._losses.pairs import ContrastiveLoss, CoSENTLoss, DDMLLoss, SupConLoss
from marginlearn.deep._losses.triplet.modules import TripletLoss
from marginlearn.deep._settings import Settings

LOSSES: dict[str, type[nn.Module]] = {
    "triplet": TripletLoss,
    "contrastive": ContrastiveLoss,
    "ddml": DDMLLoss,
    "magnet": MagnetLoss,
    "supcon": SupConLoss,
    "cosent": CoSENTLoss,
}


def is_kind(loss: Any, *kinds: type) -> bool:
    """Tell whether a loss, given by name or as a module, is of one of these classes."""
    return issubclass(LOSSES.get(loss, type(loss)), kinds)


def should_normalize(settings: Settings, loss: Any) -> bool:
    """Tell whether embeddings are scaled to unit length.

    By default they are if the loss sees only directions, since it would not train their lengths.
    """
    if settings.normalize != "auto":
        return bool(settings.normalize)
    if loss == "triplet" or (isinstance(loss, str) and settings.network == "multiscale"):
        return True
    return getattr(loss, "normalize", is_kind(loss, SupConLoss, CoSENTLoss))


def make_loss(settings: Settings, loss: Any, network: nn.Module, normalize: bool) -> nn.Module:
    """Build the named loss, or copy the caller's module."""
    if settings.margin is not None and loss not in ("triplet", "contrastive", "magnet"):
        raise InputError(
            "margin is for loss='triplet', 'contrastive' or 'magnet'; leave it out, or set it "
            "on the loss module."
        )
    if isinstance(loss, nn.Module):
        return copy.deepcopy(loss)
    keywords: dict[str, Any] = {} if settings.margin is None else {"margin": settings.margin}
    if loss == "triplet":
        keywords |= {"mining": settings.mining, "normalize": normalize}
    if loss == "ddml":
        keywords["parameters"] = network.parameters()
    return LOSSES[loss](**keywords)
