"""The sides that need torch, which `sides.py` runs."""

import time
from typing import Any

import numpy as np

from memory import process_bytes

_WITH_PROXIES = ("ProxyAnchorLoss", "ArcFaceLoss")


def own_loss(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str, n_classes: int, device: str
) -> dict[str, Any]:
    from marginlearn import deep

    sizes = (n_classes, X.shape[1]) if name in _WITH_PROXIES else ()
    return _forward_and_backward(getattr(deep, name)(*sizes), None, X, y, device)


def pml_loss(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str, n_classes: int, device: str
) -> dict[str, Any]:
    return _forward_and_backward(*_pml_loss_and_miner(name, n_classes, X.shape[1]), X, y, device)


def _pml_loss_and_miner(name: str, n_classes: int, width: int) -> tuple[Any, Any]:
    from pytorch_metric_learning import distances, losses, miners

    if name != "TripletLoss":
        return getattr(losses, name)(*(n_classes, width) if name in _WITH_PROXIES else ()), None
    squared = distances.LpDistance(power=2)
    miner = miners.TripletMarginMiner(0.2, "semihard", distance=squared)
    return losses.TripletMarginLoss(0.2, distance=squared), miner


def _forward_and_backward(
    loss: Any, miner: Any, X: np.ndarray, y: np.ndarray, device: str
) -> dict[str, Any]:
    import torch

    for proxies in loss.parameters():  # the same on both sides
        proxies.data.normal_(generator=torch.Generator().manual_seed(0))
    embeddings = torch.tensor(X, dtype=torch.float32, device=device, requires_grad=True)
    loss, labels, is_cuda = loss.to(device), torch.tensor(y, device=device), embeddings.is_cuda
    before = torch.cuda.memory_allocated(device) if is_cuda else process_bytes("VmRSS")
    start = time.perf_counter()
    (value := loss(embeddings, labels, miner and miner(embeddings, labels))).backward()
    # Fetching the gradient waits for the device.
    found = {"answer": embeddings.grad.cpu().numpy(), "all_seconds": time.perf_counter() - start}
    peak = torch.cuda.max_memory_allocated(device) if is_cuda else process_bytes("VmHWM")
    return found | {"loss": value.item(), "added_bytes": peak - before}


def deep_metric(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any) -> np.ndarray:
    from marginlearn.deep import DeepMetric

    embed = DeepMetric(**settings).fit(X, y).transform
    return _nearest_label(embed(X), y, embed(X_test))


def pml_loop(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str, max_steps: int, device: str
) -> np.ndarray:
    """`DeepMetric`'s network, batches and schedule, in a plain loop with the peer's loss."""
    import torch
    from pytorch_metric_learning.samplers import MPerClassSampler
    from torch import nn

    torch.manual_seed(0)
    rows, new = (
        torch.tensor((each - X.mean(0)) / X.std(0), dtype=torch.float32, device=device)
        for each in (X, X_test)
    )
    labels, layers = torch.tensor(y, device=device), []
    for width in (X.shape[1], 512):
        layers += [nn.Linear(width, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Linear(512, 64)).to(device)
    loss, miner = _pml_loss_and_miner(name, int(y.max()) + 1, 64)
    optimizer = torch.optim.Adam([*network.parameters(), *loss.to(device).parameters()], 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max_steps)
    for batch in torch.tensor([*MPerClassSampler(y, 8, 256, 256 * max_steps)]).split(256):
        optimizer.zero_grad()
        embedded, classes = network(rows[batch]), labels[batch]
        loss(embedded, classes, miner and miner(embedded, classes)).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        known, asked = (nn.functional.normalize(network.eval()(each)).cpu() for each in (rows, new))
    return _nearest_label(known.numpy(), y, asked.numpy())


def _nearest_label(known: np.ndarray, y: np.ndarray, asked: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(1).fit(known, y).predict(asked)
