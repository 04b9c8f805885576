"""`DeepMetric`'s settings as torch objects: all of it that cannot be imported without torch."""

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import check_choice, seeded
from marginlearn._base.errors import InputError
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.deep._augmentation import Augmentation
from marginlearn.deep._checkpoints import Checkpoint
from marginlearn.deep._devices import choose_device, embed, reseed, reserved
from marginlearn.deep._items import Items
from marginlearn.deep._losses.magnet import MagnetLoss
from marginlearn.deep._losses.pairs import ContrastiveLoss, CoSENTLoss, DDMLLoss, SupConLoss
from marginlearn.deep._losses.triplet import TripletLoss
from marginlearn.deep._networks import Adapter, adapt, build_network, widths_of
from marginlearn.deep._supervision import Supervision
from marginlearn.deep._training import Trainer

if TYPE_CHECKING:
    from marginlearn.deep._estimator import DeepMetric

_LOSSES: dict[str, Any] = {
    "triplet": TripletLoss,
    "contrastive": ContrastiveLoss,
    "ddml": DDMLLoss,
    "magnet": MagnetLoss,
    "supcon": SupConLoss,
    "cosent": CoSENTLoss,
}
_FOR_VECTORS = ("mlp", "tanh", "adapter")
_NETWORKS = (*_FOR_VECTORS, "conv", "multiscale")
_RATES = {"mlp": 3e-3, "conv": 3e-3, "multiscale": 3e-3}
_GENTLE_RATE = 1e-3
# These change how a fit runs, and not what it finds.
_INCIDENTAL = {"checkpoint", "device", "n_jobs", "random_state", "verbose"}


def fit(metric: "DeepMetric", X: Any, supervise: Callable[..., Supervision], *given: Any) -> None:
    for name, choices in [("network", _NETWORKS), ("loss", ["auto", *_LOSSES])]:
        if not isinstance(getattr(metric, name), nn.Module):
            check_choice(name, getattr(metric, name), choices)
    device, seed = choose_device(metric.device), int(seeded(metric.random_state).randint(2**31))
    items = Items.checked(metric, X, reset=True)
    supervision, sample = supervise(metric, items, seed, *given), items.sample()
    normalize = _is_on_sphere(metric, supervision.loss)
    hidden, size = widths_of(metric.network, items.shape, metric.n_components, metric.hidden)
    layout: dict[str, Any] = {
        "shape": [*items.shape],
        "hidden": hidden,
        "size": size,
        "normalize": normalize,
    }
    checkpoint = None
    if metric.checkpoint is not None:
        settings = {k: v for k, v in metric.get_params(False).items() if k not in _INCIDENTAL}
        # A Dataset may distort its items at random, so only an array's values identify it.
        values = sample if isinstance(items.source, np.ndarray) else [len(items), *items.shape]
        checkpoint = Checkpoint.of(metric.checkpoint, settings, [seed, values, *supervision.given])

    with (
        start_workers(metric.n_jobs) as workers,
        # Small products gain little from threads, and their sums would depend on the number.
        reserved(device, 1 if metric.network in _FOR_VECTORS else workers.n_threads),
        progress("DeepMetric", show=metric.verbose, total=metric.max_steps) as advance,
    ):
        reseed(device, np.random.default_rng(seed))
        network = build_network(metric.network, **layout)
        adapt(network, sample)
        width = embed(network.to(device), items, np.arange(1)).shape[1]
        if metric.n_components not in (None, width):
            raise InputError(
                f"n_components={metric.n_components}, and the network gives {width}; leave it out."
            )
        adapter = next((layer for layer in network if isinstance(layer, Adapter)), None)
        log = Trainer(
            network=network,
            loss=_make_loss(metric, supervision.loss, network, normalize),
            penalty=None if adapter is None else lambda: metric.adapter_penalty * adapter.drift(),
            augment=Augmentation() if metric.augment is True else metric.augment or None,
            items=items,
            feed=supervision.feed,
            validation=supervision.validation,
            checkpoint=checkpoint,
            device=device,
            max_steps=metric.max_steps,
            learning_rate=metric.learning_rate or _RATES.get(metric.network, _GENTLE_RATE),
            check_every=metric.check_every,
            patience=metric.patience or math.inf,
            seed=seed,
        ).run(advance)
    metric.network_, metric.n_iter_, metric.best_step_ = network, log.step, log.best_step
    metric.history_ = {
        name: np.array([entry.get(name, np.nan) for entry in log.history])
        for name in log.history[-1]
    }
    metric._layout, metric._n_features_out = layout, width


def transform(metric: "DeepMetric", X: Any) -> Floats:
    items, network = Items.checked(metric, X, reset=False), metric.network_
    if [*items.shape] != (shape := metric._layout["shape"]):
        raise InputError(
            f"An item has the shape {items.shape}, and the network was fitted on "
            f"{tuple(shape)}; give items of that shape."
        )
    if metric.network in _FOR_VECTORS:  # In float32, a row's embedding would depend on its batch.
        network = copy.deepcopy(network).double()
    return embed(network, items, np.arange(len(items)))


def weights_of(network: nn.Module) -> dict[str, Any]:
    return {name: tensor.numpy(force=True) for name, tensor in network.state_dict().items()}


def restored(metric: "DeepMetric", weights: dict[str, Any]) -> nn.Module:
    with reserved(torch.device("cpu"), 1):
        network = build_network(metric.network, **metric._layout)
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()


def _is_on_sphere(metric: "DeepMetric", loss: Any) -> bool:
    """By default, where the loss sees only directions: it leaves the lengths to chance."""
    if metric.normalize != "auto":
        return bool(metric.normalize)
    if isinstance(loss, str):
        return loss in ("triplet", "supcon", "cosent") or metric.network == "multiscale"
    return getattr(loss, "normalize", isinstance(loss, SupConLoss | CoSENTLoss))


def _make_loss(metric: "DeepMetric", loss: Any, network: nn.Module, normalize: bool) -> nn.Module:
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
    return _LOSSES[loss](**settings)
