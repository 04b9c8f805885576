"""Resolve `DeepMetric`'s ``loss``, which is a name or a module."""

import copy
from typing import Any

from torch import nn

from marginlearn._base.errors import InputError, listed
from marginlearn.deep._losses.magnet import MagnetLoss
from marginlearn.deep._losses.pairs import (
    ContrastiveLoss,
    CoSENTLoss,
    DDMLLoss,
    MultiSimilarityLoss,
    SupConLoss,
)
from marginlearn.deep._losses.proxies import ArcFaceLoss, ProxyAnchorLoss, ProxyLoss
from marginlearn.deep._losses.triplet.modules import TripletLoss
from marginlearn.deep._settings import Settings

LOSSES: dict[str, type[nn.Module]] = {
    "triplet": TripletLoss,
    "contrastive": ContrastiveLoss,
    "ddml": DDMLLoss,
    "magnet": MagnetLoss,
    "supcon": SupConLoss,
    "cosent": CoSENTLoss,
    "multi-similarity": MultiSimilarityLoss,
    "proxy-anchor": ProxyAnchorLoss,
    "arcface": ArcFaceLoss,
}
_WITH_MARGIN = ("triplet", "contrastive", "magnet", "proxy-anchor", "arcface")
_PROXY_LENGTH = 0.25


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
    by_cosine = SupConLoss, CoSENTLoss, MultiSimilarityLoss, ProxyLoss
    return getattr(loss, "normalize", is_kind(loss, *by_cosine))


def make_loss(
    settings: Settings, loss: Any, network: nn.Module, normalize: bool, n_classes: int, width: int
) -> nn.Module:
    """Build the named loss for embeddings of this width, or copy the caller's module."""
    if settings.margin is not None and loss not in _WITH_MARGIN:
        raise InputError(
            f"margin is for loss={listed(_WITH_MARGIN)}; leave it out, or set it on the loss "
            "module."
        )
    if isinstance(loss, ProxyLoss):
        return _for_training(copy.deepcopy(loss), n_classes)
    if isinstance(loss, nn.Module):
        return copy.deepcopy(loss)
    keywords: dict[str, Any] = {} if settings.margin is None else {"margin": settings.margin}
    if loss == "triplet":
        keywords |= {"mining": settings.mining, "normalize": normalize}
    if loss == "ddml":
        keywords["parameters"] = network.parameters()
    if is_kind(loss, ProxyLoss):
        return _for_training(LOSSES[loss](n_classes, width, **keywords), n_classes)
    return LOSSES[loss](**keywords)


def _for_training(loss: Any, n_classes: int) -> ProxyLoss:
    """Set up a loss with proxies for training, in which classes go by their sorted order."""
    if loss.num_classes < n_classes:
        raise InputError(
            f"The loss has proxies for {loss.num_classes:,} classes, and y has {n_classes:,}; "
            f"pass num_classes={n_classes}."
        )
    loss.classes, proxies = None, next(loss.parameters())
    # Their length does not change the loss. But Adam's steps have one size, so short ones turn
    # faster, which makes up for how seldom a batch holds a proxy's class.
    if proxies.requires_grad:
        proxies.data *= _PROXY_LENGTH * loss.num_classes**0.5 / proxies.data.norm()
    return loss
