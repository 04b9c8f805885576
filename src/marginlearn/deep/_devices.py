"""Devices, precision, memory, threads and seeds for running a network."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, OutOfMemoryError, option, quoted
from marginlearn.compute._threads import openmp_threads
from marginlearn.deep._distributed.gathering import has_process_group
from marginlearn.deep._items import Items

Result = TypeVar("Result")

# torch has one generator and one thread count for the whole process, so fits take turns.
_TORCH_LOCK = threading.RLock()
_BLOCK_VALUES = 2**18
# Only CUDA's allocator raises ``torch.OutOfMemoryError``. These are the CPU's and Apple's words.
_OUT_OF_MEMORY = "DefaultCPUAllocator", "MPS backend out of memory", "Invalid buffer size"


class _OutOfMemoryError(OutOfMemoryError, torch.OutOfMemoryError):
    """Also torch's own error, for callers that catch that."""


def choose_device(name: str | torch.device) -> torch.device:
    """Resolve a device's name, and check that this machine has the device."""
    is_launched = "LOCAL_RANK" in os.environ  # torchrun numbers a machine's processes.
    if name == "auto" and torch.cuda.is_available():
        name = "cuda"
    elif name == "auto":
        is_alone = not (is_launched or has_process_group())  # Ranks cannot share Apple's GPU.
        name = "mps" if is_alone and torch.backends.mps.is_available() else "cpu"
    if name == "cuda" and is_launched:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    # torch reports a device that it was built without in any of these ways.
    except (RuntimeError, AssertionError, ImportError, TypeError):
        raise InputError(
            f"torch has no device {quoted(name)} on this machine; use 'auto' or 'cpu'."
        ) from None


@cache
def has_float64(device: torch.device) -> bool:
    """Tell whether a device computes in float64, as Apple's GPU does not."""
    try:
        torch.ones(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to a device, but leave float64 on the CPU if the device has none."""
    return (
        values if values.dtype == torch.float64 and not has_float64(device) else values.to(device)
    )


@contextmanager
def naming_memory(job: str, remedy: str) -> Iterator[None]:
    """Turn torch's errors for a lack of memory into a `MemoryError` that says what to do."""
    try:
        yield
    except RuntimeError as error:
        is_memory = isinstance(error, torch.OutOfMemoryError)
        if not (is_memory or any(words in str(error) for words in _OUT_OF_MEMORY)):
            raise
        raise _OutOfMemoryError(f"The memory ran out while {job}; {remedy}.") from error


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the type that mixed precision uses on a device, or None if it uses none."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


@contextmanager
def isolated_torch(device: torch.device, n_threads: int) -> Iterator[None]:
    """Set torch's thread count, and restore it and the random state afterwards."""
    gpus, kind = ([device], device.type) if device.type in ("cuda", "mps") else ([], "cuda")
    with _TORCH_LOCK, torch.random.fork_rng(gpus, device_type=kind):
        before = torch.get_num_threads()
        torch.set_num_threads(openmp_threads(n_threads))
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
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def embed(network: nn.Module, items: Items, rows: Ints) -> Floats:
    """Embed rows in full precision, a block at a time. Leave the network in evaluation mode."""
    device, size = next(network.buffers()).device, _BLOCK_VALUES // np.prod(items.shape)

    def embed_block(block: slice) -> Tensor:
        return network(to_device(torch.from_numpy(items.take(rows[block])), device)).cpu()

    with torch.no_grad():
        network.eval()
        blocks = Batching(int(np.clip(size, 16, 1024))).map(embed_block, len(rows))
    return torch.cat(blocks).double().numpy()


@dataclass
class Batching:
    """The most items that a network reads at once. It is halved when the memory runs out."""

    size: int

    def map(self, function: Callable[[slice], Result], n_items: int) -> list[Result]:
        """Call a function on consecutive batches of the items, and return its results."""
        results, start = [], 0
        remedy = f"pass {option('device', 'cpu', typed='cpu')}, or use a smaller network"
        while (size := min(self.size, n_items - start)) > 0:
            try:
                with naming_memory("embedding one item", remedy):
                    results.append(function(slice(start, start + size)))
                start += size
            except OutOfMemoryError:
                if size == 1:
                    raise
                self.size = size // 2
        return results
