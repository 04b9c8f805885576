"""Devices, precision, threads and seeds for running a network."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, quoted
from marginlearn.compute._threads import row_blocks
from marginlearn.deep._items import Items

# torch has one generator and one thread count for the whole process, so fits take turns.
_TORCH_LOCK = threading.RLock()
_BLOCK_VALUES = 2**18


def choose_device(name: str | torch.device) -> torch.device:
    """Resolve a device's name, and check that this machine has the device."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # torchrun numbers a machine's processes.
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    # torch reports a device that it was built without in any of these ways.
    except (RuntimeError, AssertionError, ImportError, TypeError):
        raise InputError(
            f"torch has no device {quoted(name)} on this machine; use 'auto' or 'cpu'."
        ) from None


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the type that mixed precision uses on a device, or None if it uses none."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


@contextmanager
def isolated_torch(device: torch.device, n_threads: int) -> Iterator[None]:
    """Set torch's thread count, and restore it and the random state afterwards."""
    with _TORCH_LOCK, torch.random.fork_rng([device] * (device.type == "cuda")):
        before = torch.get_num_threads()
        torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def reseed(device: torch.device, random: np.random.Generator, rank: int = 0) -> None:
    """Seed the generators of the CPU and of one device.

    ``torch.manual_seed`` would also seed every other GPU, and is slower than a small step.
    """
    seed = int(random.integers(2**63)) + rank  # so that ranks draw different noise
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def embed(network: nn.Module, items: Items, rows: Ints) -> Floats:
    """Embed rows in full precision, a block at a time. Leave the network in evaluation mode."""
    device = next(network.buffers()).device
    size = int(np.clip(_BLOCK_VALUES // np.prod(items.shape), 16, 1024))
    with torch.no_grad():
        network.eval()
        blocks = [
            network(torch.from_numpy(items.take(rows[block])).to(device)).cpu()
            for block in row_blocks(len(rows), size)
        ]
    return torch.cat(blocks).double().numpy()
