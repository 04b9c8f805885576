"""Fit and apply `DeepMetric`'s network: the part of the estimator that needs torch."""

import copy
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import nn

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import seeded
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_choice
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import openmp_threads, start_workers
from marginlearn.deep._augmentation import Augmentation
from marginlearn.deep._checkpoints import Checkpoint, fingerprint
from marginlearn.deep._devices import (
    choose_device,
    embed,
    has_float64,
    isolated_torch,
    naming_memory,
    reseed,
)
from marginlearn.deep._distributed.ranks import Ranks, join_ranks
from marginlearn.deep._items import Items
from marginlearn.deep._loss_choice import LOSSES, is_kind, make_loss, should_normalize
from marginlearn.deep._losses.proxies import ProxyAnchorLoss
from marginlearn.deep._networks import adapt, build_network, place, widths_of
from marginlearn.deep._objective import Objective
from marginlearn.deep._settings import Settings
from marginlearn.deep._supervision import SUPERVISIONS, Supervision
from marginlearn.deep._training import Trainer

_FOR_VECTORS = ("mlp", "tanh", "adapter")
_NETWORKS = (*_FOR_VECTORS, "conv", "multiscale")
_WITH_BATCH_NORM = ("mlp", "conv", "multiscale")
_RATES = dict.fromkeys(_WITH_BATCH_NORM, 3e-3)
_DEFAULT_RATE = 1e-3
_MANY_BATCHES = 8
# These do not enter a run's fingerprint, so a resumed run may change them. The seed does.
_RUNTIME_SETTINGS = {"checkpoint", "device", "n_jobs", "random_state", "verbose"}


@dataclass(frozen=True)
class Trained:
    """A trained network, the record of its training, and what is needed to build it again."""

    network: nn.Module
    layout: dict[str, Any]  # the arguments of `build_network`
    n_components: int
    n_steps: int
    best_step: int
    history: dict[str, Any]


def fit(estimator: BaseEstimator, settings: Settings, X: Any, kind: str, *given: Any) -> Trained:
    """Train a network on ``X`` and the ``given`` arrays of one kind of supervision.

    As scikit-learn requires, the number and names of the features are set on ``estimator``.
    """
    for name, choices in [("network", _NETWORKS), ("loss", ["auto", *LOSSES])]:
        if not isinstance(getattr(settings, name), nn.Module):
            check_choice(name, getattr(settings, name), choices)
    device = choose_device(settings.device)
    remedy = f"lower batch_size from {settings.batch_size}, or use a smaller network or images"
    with (
        naming_memory(f"training on {device}", remedy),
        start_workers(settings.n_jobs) as workers,
        # Small products gain little from threads, and their sums would depend on the number.
        isolated_torch(device, 1 if settings.network in _FOR_VECTORS else workers.n_threads),
        join_ranks(device) as ranks,
    ):
        seed = ranks.on_rank_zero(lambda: int(seeded(settings.random_state).randint(2**31)))
        items = Items.checked(estimator, X, reset=True)
        supervision = SUPERVISIONS[kind](settings, items, seed, *given)
        checkpoint = _identify_run(estimator, settings, items, supervision, seed, ranks)
        return _train(settings, items, supervision, checkpoint, seed, device, ranks)


def _identify_run(
    estimator: BaseEstimator,
    settings: Settings,
    items: Items,
    supervision: Supervision,
    seed: int,
    ranks: Ranks,
) -> Checkpoint | None:
    """Check that all ranks have the same data and settings, and tie the checkpoint to them."""
    if settings.checkpoint is None and ranks.count == 1:
        return None  # Nothing would compare the hashes, which take a pass over the data.
    params = {k: v for k, v in estimator.get_params(False).items() if k not in _RUNTIME_SETTINGS}
    # Existing checkpoints hold the hash of just these values, in this order.
    summary = items.sample() if isinstance(items.source, np.ndarray) else [len(items), *items.shape]
    arrays, digest = [seed, summary, *supervision.arrays], items.digest()
    # A module may well describe itself differently on each rank, such as by its device.
    plain = {name: value for name, value in params.items() if not callable(value)}
    ranks.check_equal((fingerprint(plain, arrays), digest))
    if settings.checkpoint is None:
        return None
    return Checkpoint(settings.checkpoint, fingerprint(params, arrays), digest)


def _train(
    settings: Settings,
    items: Items,
    supervision: Supervision,
    checkpoint: Checkpoint | None,
    seed: int,
    device: torch.device,
    ranks: Ranks,
) -> Trained:
    """Build the network and the loss, and run the training loop."""
    sample = items.sample()
    normalize = should_normalize(settings, supervision.loss)
    hidden, size = widths_of(settings.network, items.shape, settings.n_components, settings.hidden)
    layout: dict[str, Any] = {
        "shape": [*items.shape],
        "hidden": hidden,
        "size": size,
        "normalize": normalize,
    }
    has_rare_proxies = supervision.n_classes > _MANY_BATCHES * settings.batch_size
    is_anchored = is_kind(supervision.loss, ProxyAnchorLoss)
    if is_anchored and has_rare_proxies and settings.network in _WITH_BATCH_NORM:
        # The loss would fall fastest if all rows went one way, and all proxies the other.
        layout["centre"] = True
    reseed(device, np.random.default_rng(seed))
    network = build_network(settings.network, **layout)
    adapt(network, sample)
    place(network, device)
    width = embed(network, items, np.arange(1)).shape[1]
    if settings.n_components not in (None, width):
        raise InputError(
            f"n_components={settings.n_components}, and the network gives {width}; leave it out."
        )
    loss = make_loss(settings, supervision.loss, network, normalize, supervision.n_classes, width)

    is_shown = settings.verbose and ranks.rank == 0
    with progress("DeepMetric", show=is_shown, total=settings.max_steps) as advance:
        log = Trainer(
            objective=Objective(network, loss, settings.adapter_penalty, device),
            augment=Augmentation() if settings.augment is True else settings.augment or None,
            items=items,
            batches=supervision.batches,
            validation=supervision.validation,
            checkpoint=checkpoint,
            device=device,
            ranks=ranks,
            max_steps=settings.max_steps,
            learning_rate=settings.learning_rate or _RATES.get(settings.network, _DEFAULT_RATE),
            check_every=settings.check_every,
            patience=settings.patience or math.inf,
            seed=seed,
        ).run(advance)
    if settings.network in _FOR_VECTORS and not has_float64(device):
        network.cpu()  # `transform` runs these in float64.
    history = {
        name: np.array([entry.get(name, np.nan) for entry in log.history])
        for name in log.history[-1]
    }
    return Trained(network, layout, width, log.step, log.best_step, history)


def transform(
    estimator: BaseEstimator,
    X: Any,
    name: str,
    network: nn.Module,
    kind: Any,
    layout: dict[str, Any],
) -> Floats:
    """Check ``X`` against what was fitted, and return its embeddings."""
    items = Items.checked(estimator, X, reset=False, name=name)
    if [*items.shape] != (shape := layout["shape"]):
        raise InputError(
            f"An item has the shape {items.shape}, and the network was fitted on "
            f"{tuple(shape)}; give items of that shape."
        )
    # Isolating waits for other threads' fits, so it is done only where a second thread would crash.
    with nullcontext() if openmp_threads(2) == 2 else isolated_torch(torch.device("cpu"), 1):
        if kind in _FOR_VECTORS:  # In float32, a row's embedding would depend on its batch.
            network = copy.deepcopy(network).double()
        return embed(network, items, np.arange(len(items)))


def weights_of(network: nn.Module) -> dict[str, Any]:
    """Return a network's state as NumPy arrays."""
    return {name: tensor.numpy(force=True) for name, tensor in network.state_dict().items()}


def restored(kind: Any, layout: dict[str, Any], weights: dict[str, Any]) -> nn.Module:
    """Rebuild a network from its layout and its stored weights."""
    with isolated_torch(torch.device("cpu"), 1):
        network = build_network(kind, **layout)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()
