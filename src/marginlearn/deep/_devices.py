"""Where a network runs, in what precision, and with which threads and random numbers."""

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
_TURN = threading.RLock()
_BLOCK_VALUES = 2**18


def choose_device(name: str | torch.device) -> torch.device:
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
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


@contextmanager
def reserved(device: torch.device, n_threads: int) -> Iterator[None]:
    """Leave the caller's random numbers and thread count as they were."""
    with _TURN, torch.random.fork_rng([device] * (device.type == "cuda")):
        before = torch.get_num_threads()
        torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def reseed(device: torch.device, random: np.random.Generator, rank: int = 0) -> None:
    """``torch.manual_seed`` would also seed every other GPU, and is slower than a small step."""
    seed = int(random.integers(2**63)) + rank  # or all ranks would drop and distort alike
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def embed(network: nn.Module, items: Items, rows: Ints) -> Floats:
    """Run a network in full precision, a block at a time, and leave it in evaluation mode."""
    device = next(network.buffers()).device
    size = int(np.clip(_BLOCK_VALUES // np.prod(items.shape), 16, 1024))
    with torch.no_grad():
        network.eval()
        blocks = [
            network(torch.from_numpy(items.take(rows[block])).to(device)).cpu()
            for block in row_blocks(len(rows), size)
        ]
    return torch.cat(blocks).double().numpy()
