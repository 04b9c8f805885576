"""Sum the losses of all active triplets, or of the semi-hard ones, without listing them."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from marginlearn.compute._threads import start_workers
from marginlearn.deep._losses.batch import Batch
from marginlearn.deep._losses.triplet.scan import Rule, scan_triplets

# Distances a block: what stays in a CPU's cache, and what keeps a GPU busy.
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**24
# A scan's time grows with the size of a class, and sorting's with its logarithm.
_MOST_SCANNED = 1024


def sum_triplets(batch: Batch, rule: Rule) -> tuple[Tensor, int]:
    """Return the sum of the active triplets' losses, and their number."""
    if batch.anchors.is_cpu and batch.indices is None:
        classes = torch.cat([*batch.classes()]).unique(return_inverse=True)[1].int()
        if classes[-len(batch.references) :].bincount().max() <= _MOST_SCANNED:
            points = [batch.anchors] if batch.is_symmetric else [batch.anchors, batch.references]
            return _Scanned.apply(batch, rule, classes, *points)[:2]
    return sum_by_sorting(batch, rule)


def sum_by_sorting(batch: Batch, rule: Rule) -> tuple[Tensor, int]:
    """Sum the active triplets' losses by sorting distances, and count them.

    Each negative is active with a contiguous range of the anchor's sorted positives. Positives are
    sorted because they are the fewer.
    """
    D = batch.distances(rule.is_squared)
    # In how many active triplets each distance is added, less how many subtract it.
    weights, count = torch.empty_like(D), 0
    size = max(1, (_CPU_BLOCK if D.is_cpu else _GPU_BLOCK) // D.shape[1])
    parts = [each.split(size) for each in (weights, D.detach(), *map(Tensor.bool, batch.pairs()))]
    for out, distances, positive, negative in zip(*parts, strict=True):
        near, closer = sorted_positives(distances, positive)
        far = distances.masked_fill(~negative, -torch.inf)
        starts = torch.searchsorted(near + rule.margin, far, right=True)
        if rule.is_semihard:
            stops = torch.searchsorted(near, far)
        else:
            stops = positive.sum(dim=1, keepdim=True) * negative
        stops, ones = stops.clamp_(min=starts), starts.new_ones(()).expand_as(starts)
        opened, closed = (
            starts.new_zeros(len(near), near.shape[1] + 1).scatter_add_(1, ends, ones)
            for ends in (starts, stops)
        )
        counts = (opened - closed).cumsum(dim=1)[:, :-1]
        out.copy_(starts.sub_(stops)).scatter_add_(1, closer, counts.to(out))
        count += int(counts.sum())
    return (weights * D).sum() + rule.margin * count, count


def sorted_positives(D: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """Return each anchor's distances to its positives, and their columns.

    They come nearest first, padded with infinities.
    """
    most = max(1, int(positive.sum(dim=1).max()))
    near, columns = D.masked_fill(~positive, torch.inf).topk(most, largest=False)
    return near, columns


class _Scanned(torch.autograd.Function):
    """The compiled scan as an autograd function. It finds the gradient along with the sum."""

    @staticmethod
    def forward(batch: Batch, rule: Rule, classes: Tensor, *points: Tensor) -> tuple[Any, ...]:
        arrays = [each.numpy(force=True) for each in points]
        with start_workers(torch.get_num_threads()) as workers:
            total, count, gradients = scan_triplets(arrays, classes.numpy(), rule, workers)
        return points[0].new_tensor(total), count, *map(torch.from_numpy, gradients)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        context.batch, context.rule, _, *context.points = inputs
        context.mark_non_differentiable(*output[2:])
        context.save_for_backward(*output[2:])
        context.save_for_forward(*output[2:])

    @staticmethod
    def backward(context: Any, factor: Tensor, *_: Any) -> tuple[Any, ...]:
        if not torch.is_grad_enabled():
            return None, None, None, *(factor * each for each in context.saved_tensors)

        # The caller may differentiate again, and the scan's gradient has no graph behind it.
        def total(*points: Tensor) -> Tensor:
            batch = replace(context.batch, anchors=points[0], references=points[-1])
            return sum_by_sorting(batch, context.rule)[0]

        return None, None, None, *torch.func.vjp(total, *context.points)[1](factor)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> tuple[Any, ...]:
        moves = list(zip(context.saved_tensors, tangents[3:], strict=True))
        return sum((slope * move).sum() for slope, move in moves), None, *[None] * len(moves)
