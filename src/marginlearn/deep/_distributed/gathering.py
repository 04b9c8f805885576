"""Gather the rows of all ranks, differentiably."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, distributed

from marginlearn._base.errors import InputError


def gather_batch(embeddings: Tensor, *labels: Any) -> tuple[Any, ...]:
    """Return the embeddings and labels of all ranks, in the order of the ranks.

    Every rank calls this, computes a loss on the result, and calls ``backward``. Under
    ``DistributedDataParallel``, the parameters' gradients are then those of one process with the
    whole batch. Without a process group, it returns what it is given.

    Parameters
    ----------
    embeddings : Tensor of shape (n, d)
        This rank's rows. Their number may differ from rank to rank, and may be 0.
    *labels : Tensor or sequence of shape (n,)
        Whatever else is known of each row, such as its class and its cluster.

    Examples
    --------
    >>> gather_batch(torch.tensor([[0.0], [2.0]]), ["cat", "dog"])[1]
    ['cat', 'dog']
    """
    if not has_process_group():
        return embeddings, *labels
    own = [each.cpu() if isinstance(each, Tensor) else each for each in labels]
    sizes, parts = zip(*gather_objects((len(embeddings), own)), strict=True)
    for rank, (size, given) in enumerate(zip(sizes, parts, strict=True)):
        if any(len(each) != size for each in given):
            raise InputError(f"Rank {rank} must give one label for each of its {size} embeddings.")
    joined = (_joined(each, embeddings.device) for each in zip(*parts, strict=True))
    return gather_rows(embeddings, list(sizes)), *joined


def has_process_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def gather_objects(own: Any, group: Any = None) -> list[Any]:
    found = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(found, own, group)
    return found


def gather_rows(rows: Tensor, sizes: list[int], group: Any = None) -> Tensor:
    """Concatenate the rows of all ranks. ``sizes`` says how many each has."""
    return _GatherRows.apply(rows, sizes, group)


class _GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, sizes: list[int], group: Any) -> Tensor:
        context.sizes, context.group = sizes, group
        # gloo gathers only tensors of one shape.
        padded = torch.cat([rows, rows.new_zeros(max(sizes) - len(rows), *rows.shape[1:])])
        parts = [torch.empty_like(padded) for _ in sizes]
        distributed.all_gather(parts, padded, group)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        """Sum the gradient over the ranks, and return this rank's rows of it.

        A row counts in every rank's loss. The mean that DDP takes later undoes this sum.
        """
        total = gradient.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=context.group)
        return total.split(context.sizes)[distributed.get_rank(context.group)], None, None


def _joined(parts: tuple[Any, ...], device: torch.device) -> Any:
    # A rank without rows may give an empty list, or a tensor of another type.
    filled = [each for each in parts if len(each)]
    if filled and all(isinstance(each, Tensor) for each in filled):
        return torch.cat(filled).to(device)
    return list(chain(*filled))
