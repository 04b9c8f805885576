"""The processes of one fit. Each holds all of the data, and embeds its share of every batch.

Whatever steers the run is found by rank 0 and sent to the others. Found on each, it could differ
by a rounding, and the ranks would part ways.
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
from marginlearn.deep._distributed.batch_norm import pooled_statistics
from marginlearn.deep._distributed.gathering import gather_objects, gather_rows, has_process_group

Result = TypeVar("Result")

# Enough for a failed rank's last message to arrive before it hangs up.
_GRACE = timedelta(seconds=0.5)


class Ranks:
    """A process on its own, for which all of this is trivial."""

    own = 0
    count = 1

    def from_first(self, function: Callable[[], Result]) -> Result:
        """Call a function on rank 0 alone, and give its result to all."""
        return function()

    def agree(self, fingerprint: object) -> None:
        """Refuse to go on unless it is the same on all ranks."""

    def share(self, rows: Ints) -> Ints:
        """This rank's part of the rows."""
        return rows

    def gather(self, embedded: Tensor, rows: Ints) -> Tensor:
        """The embeddings of all the rows, from those of each rank's share."""
        return embedded

    def embed(self, embed: Callable[[Ints], Floats], rows: Ints) -> Floats:
        """Return ``embed(rows)``, of which each rank does its share."""
        return embed(rows)

    @contextmanager
    def replicate(self, module: nn.Module) -> Iterator[nn.Module]:
        """Start from rank 0's weights, and get the same gradients on all ranks."""
        yield module


class _Several(Ranks):
    def __init__(self, backend: str) -> None:
        # A group of its own can be broken off, and leave the caller's in order.
        self._group = distributed.new_group(backend=backend)
        self.own, self.count = distributed.get_rank(), distributed.get_world_size()

    def from_first(self, function: Callable[[], Result]) -> Result:
        outcome: list[Any] = [None, None]
        if self.own == 0:
            try:
                outcome[0] = function()
            except (InputError, OSError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, 0, self._group)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def agree(self, fingerprint: object) -> None:
        found = gather_objects(fingerprint, self._group)
        if others := [rank for rank, each in enumerate(found) if each != found[0]]:
            raise InputError(
                f"Rank {others[0]} has other data or settings than rank 0; give every rank all "
                "of the data, and seed whatever splits or shuffles it."
            )

    def share(self, rows: Ints) -> Ints:
        return np.array_split(rows, self.count)[self.own]

    def gather(self, embedded: Tensor, rows: Ints) -> Tensor:
        sizes = [len(share) for share in np.array_split(rows, self.count)]
        return gather_rows(embedded, sizes, self._group)

    def embed(self, embed: Callable[[Ints], Floats], rows: Ints) -> Floats:
        own = self.share(rows)
        parts = gather_objects(embed(own) if len(own) else None, self._group)
        return np.concatenate([part for part in parts if part is not None])

    @contextmanager
    def replicate(self, module: nn.Module) -> Iterator[nn.Module]:
        with pooled_statistics(module, self._group), warnings.catch_warnings():
            # DDP says this of a single channel, whose stride means nothing.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            # A user's network may have a head that the embedding does not pass through. Looking
            # for those also fixes the order of DDP's sums, so that a resumed run repeats.
            yield DistributedDataParallel(
                _WithSpare(module), process_group=self._group, find_unused_parameters=True
            )

    @contextmanager
    def connected(self) -> Iterator[Ranks]:
        try:
            yield self
            gather_objects(None, self._group)  # None leaves while another is still receiving.
        except BaseException:
            # The others may be waiting for this rank. When a wait times out, gloo closes all of
            # the group's connections, and that ends theirs. Destroying the group would not.
            with suppress(RuntimeError):
                neighbor = (self.own + 1) % self.count
                waiting: Any = distributed.irecv(torch.empty(1), neighbor, self._group)
                waiting.wait(_GRACE)
            raise
        finally:
            distributed.destroy_process_group(self._group)


class _WithSpare(nn.Module):
    """DDP warns when it looks for unused weights and finds none, so this has one."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.spare = module, nn.Parameter(next(module.parameters()).new_zeros(1))

    def forward(self, *arguments: Any) -> Any:
        return self.module(*arguments)


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    """Meet the other ranks, if torchrun started this process or the caller has a process group."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    if _is_rank() and not has_process_group():
        distributed.init_process_group(backend)
        atexit.register(_leave)
    if has_process_group() and distributed.get_world_size() > 1:
        with _Several(backend).connected() as ranks:
            yield ranks
    else:
        yield Ranks()


def _is_rank() -> bool:
    """A rank's own workers, such as joblib's, inherit its environment."""
    is_launched = distributed.is_available() and distributed.is_torchelastic_launched()
    return is_launched and multiprocessing.parent_process() is None


def _leave() -> None:
    if has_process_group():
        distributed.destroy_process_group()
