"""The processes of one fit. Each holds all of the data, and embeds its shard of every batch.

Rank 0 computes every value that controls the run, and broadcasts it. Computed on each rank, such a
value could differ by rounding, and the ranks would diverge.
"""

import atexit
import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.deep._distributed.batch_norm import synchronized_batch_norm
from marginlearn.deep._distributed.gathering import gather_objects, gather_rows, has_process_group

Result = TypeVar("Result")

# Enough for a failed rank's last message to arrive before it disconnects.
_GRACE = timedelta(seconds=0.5)


class Ranks:
    """The collective operations of training, here for a single process."""

    rank = 0
    count = 1

    def on_rank_zero(self, function: Callable[[], Result]) -> Result:
        """Call a function on rank 0 alone, and return its result on every rank."""
        return function()

    def check_equal(self, fingerprint: object) -> None:
        """Raise unless ``fingerprint`` is the same on all ranks."""

    def shard(self, rows: Ints) -> Ints:
        """Return this rank's part of the rows."""
        return rows

    def gather(self, embedded: Tensor, rows: Ints) -> Tensor:
        """Return the embeddings of all the rows, given those of this rank's shard."""
        return embedded

    def embed(self, embed: Callable[[Ints], Floats], rows: Ints) -> Floats:
        """Return ``embed(rows)``, with each rank computing its shard."""
        return embed(rows)

    @contextmanager
    def replicate(self, module: nn.Module) -> Iterator[nn.Module]:
        """Wrap a module so that all ranks start from rank 0's weights and share gradients."""
        yield module


class _GroupRanks(Ranks):
    """The same operations across a process group."""

    def __init__(self, backend: str) -> None:
        # A separate group can be aborted without breaking the caller's.
        self._group = distributed.new_group(backend=backend)
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()

    def on_rank_zero(self, function: Callable[[], Result]) -> Result:
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = function()
            except (InputError, OSError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, 0, self._group)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def check_equal(self, fingerprint: object) -> None:
        found = gather_objects(fingerprint, self._group)
        if others := [rank for rank, each in enumerate(found) if each != found[0]]:
            raise InputError(
                f"Rank {others[0]} has other data or settings than rank 0; give every rank all "
                "of the data, and seed whatever splits or shuffles it."
            )

    def shard(self, rows: Ints) -> Ints:
        return np.array_split(rows, self.count)[self.rank]

    def gather(self, embedded: Tensor, rows: Ints) -> Tensor:
        sizes = [len(shard) for shard in np.array_split(rows, self.count)]
        return gather_rows(embedded, sizes, self._group)

    def embed(self, embed: Callable[[Ints], Floats], rows: Ints) -> Floats:
        own = self.shard(rows)
        parts = gather_objects(embed(own) if len(own) else None, self._group)
        return np.concatenate([part for part in parts if part is not None])

    @contextmanager
    def replicate(self, module: nn.Module) -> Iterator[nn.Module]:
        with synchronized_batch_norm(module, self._group), warnings.catch_warnings():
            # DDP says this of a single channel, whose stride means nothing.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            # A user's network may have a head that the embedding does not pass through. Looking
            # for those also fixes the order of DDP's sums, so that a resumed run repeats.
            yield DistributedDataParallel(
                _WithUnusedWeight(module), process_group=self._group, find_unused_parameters=True
            )

    @contextmanager
    def connected(self) -> Iterator[Ranks]:
        try:
            yield self
            gather_objects(None, self._group)  # No rank leaves while another is still receiving.
        except BaseException:
            # The others may be waiting for this rank. When a wait times out, gloo closes all of
            # the group's connections, and that ends theirs. Destroying the group would not.
            with suppress(RuntimeError):
                neighbor = (self.rank + 1) % self.count
                waiting: Any = distributed.irecv(torch.empty(1), neighbor, self._group)
                waiting.wait(_GRACE)
            raise
        finally:
            distributed.destroy_process_group(self._group)


class _WithUnusedWeight(nn.Module):
    """A wrapper that adds an unused weight, since DDP warns if it looks for one in vain."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.unused = module, nn.Parameter(next(module.parameters()).new_zeros(1))

    def forward(self, *arguments: Any) -> Any:
        return self.module(*arguments)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Connect to the other ranks, if torchrun started this process or there is a group."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    if _is_rank() and not has_process_group():
        distributed.init_process_group(backend)
        atexit.register(_destroy_group)
    if has_process_group() and distributed.get_world_size() > 1:
        if device.type == "mps":
            raise InputError("Ranks cannot share Apple's GPU; run one process, or use the CPU.")
        with _GroupRanks(backend).connected() as ranks:
            yield ranks
    else:
        yield Ranks()


def _is_rank() -> bool:
    """Tell whether torchrun started this very process.

    A rank's own workers, such as joblib's, inherit its environment.
    """
    is_launched = distributed.is_available() and distributed.is_torchelastic_launched()
    return is_launched and multiprocessing.parent_process() is None


def _destroy_group() -> None:
    if has_process_group():
        distributed.destroy_process_group()
