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
from marginlearn.deep._checkpoints import Checkpoint, fingerprint
from marginlearn.deep._devices import choose_device, embed, reseed, reserved
from marginlearn.deep._distributed.ranks import Ranks, joined
from marginlearn.deep._items import Items
from marginlearn.deep._loss_choice import LOSSES, is_on_sphere, make_loss
from marginlearn.deep._networks import adapt, build_network, widths_of
from marginlearn.deep._objective import Objective
from marginlearn.deep._supervision import Supervision
from marginlearn.deep._training import Trainer

if TYPE_CHECKING:
    from marginlearn.deep._estimator import DeepMetric

_FOR_VECTORS = ("mlp", "tanh", "adapter")
_NETWORKS = (*_FOR_VECTORS, "conv", "multiscale")
_RATES = {"mlp": 3e-3, "conv": 3e-3, "multiscale": 3e-3}
_GENTLE_RATE = 1e-3
# These change how a fit runs, and not what it finds.
_INCIDENTAL = {"checkpoint", "device", "n_jobs", "random_state", "verbose"}


def fit(metric: "DeepMetric", X: Any, supervise: Callable[..., Supervision], *given: Any) -> None:
    for name, choices in [("network", _NETWORKS), ("loss", ["auto", *LOSSES])]:
        if not isinstance(getattr(metric, name), nn.Module):
            check_choice(name, getattr(metric, name), choices)
    device = choose_device(metric.device)
    with (
        start_workers(metric.n_jobs) as workers,
        # Small products gain little from threads, and their sums would depend on the number.
        reserved(device, 1 if metric.network in _FOR_VECTORS else workers.n_threads),
        joined(device) as ranks,
    ):
        seed = ranks.from_first(lambda: int(seeded(metric.random_state).randint(2**31)))
        items = Items.checked(metric, X, reset=True)
        _train(metric, items, supervise(metric, items, seed, *given), seed, device, ranks)


def _train(
    metric: "DeepMetric",
    items: Items,
    supervision: Supervision,
    seed: int,
    device: torch.device,
    ranks: Ranks,
) -> None:
    sample = items.sample()
    # A Dataset may distort its items at random, so only an array's values identify it.
    values = sample if isinstance(items.source, np.ndarray) else [len(items), *items.shape]
    arrays = [seed, values, *supervision.given]
    settings = {k: v for k, v in metric.get_params(False).items() if k not in _INCIDENTAL}
    # A module may well describe itself differently on each rank, such as by its device.
    ranks.agree(fingerprint({k: v for k, v in settings.items() if not callable(v)}, arrays))
    checkpoint = None
    if metric.checkpoint is not None:
        checkpoint = Checkpoint(metric.checkpoint, fingerprint(settings, arrays))

    normalize = is_on_sphere(metric, supervision.loss)
    hidden, size = widths_of(metric.network, items.shape, metric.n_components, metric.hidden)
    layout: dict[str, Any] = {
        "shape": [*items.shape],
        "hidden": hidden,
        "size": size,
        "normalize": normalize,
    }
    reseed(device, np.random.default_rng(seed))
    network = build_network(metric.network, **layout)
    adapt(network, sample)
    width = embed(network.to(device), items, np.arange(1)).shape[1]
    if metric.n_components not in (None, width):
        raise InputError(
            f"n_components={metric.n_components}, and the network gives {width}; leave it out."
        )
    loss = make_loss(metric, supervision.loss, network, normalize)

    is_shown = metric.verbose and ranks.own == 0
    with progress("DeepMetric", show=is_shown, total=metric.max_steps) as advance:
        log = Trainer(
            objective=Objective(network, loss, metric.adapter_penalty).to(device),
            augment=Augmentation() if metric.augment is True else metric.augment or None,
            items=items,
            feed=supervision.feed,
            validation=supervision.validation,
            checkpoint=checkpoint,
            device=device,
            ranks=ranks,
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
