"""Synchronised batch normalisation on any device. torch's own runs only on GPUs."""

from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from marginlearn.deep._distributed.gathering import gather_rows


@contextmanager
def synchronized_batch_norm(network: nn.Module, group: Any) -> Iterator[None]:
    """Make a network's batch normalisation use the statistics of all ranks' rows.

    The layers stay the same objects, so a subclass keeps whatever else it does.
    """
    layers: list[Any] = [each for each in network.modules() if isinstance(each, _BatchNorm)]
    for layer in layers:
        layer.forward = _SyncBatchNorm(group)(layer.forward)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


class _SyncBatchNorm(TorchFunctionMode, ContextDecorator):
    def __init__(self, group: Any) -> None:
        self.group = group

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        return func(*args, **kwargs or {})

    def _batch_norm(
        self,
        batch: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        values = batch.to(torch.promote_types(batch.dtype, torch.float32)).movedim(1, -1)
        mean, variance, count = self._moments(values)
        if running_mean is not None and running_var is not None:
            with torch.no_grad():
                running_mean += momentum * (mean - running_mean)
                running_var += momentum * (variance * count / (count - 1) - running_var)
        scaled = (values - mean) * ((variance + eps).rsqrt() * (1 if weight is None else weight))
        return (scaled if bias is None else scaled + bias).movedim(-1, 1).to(batch.dtype)

    def _moments(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mean, variance and count over all ranks.

        Each rank sums squares around its own mean, so a large mean causes no cancellation.
        """
        rows = values.flatten(end_dim=-2)
        centre = rows.sum(dim=0) / max(len(rows), 1)
        own = [torch.full_like(centre, len(rows)), centre, (rows - centre).square().sum(dim=0)]
        sizes = [1] * distributed.get_world_size(self.group)
        counts, centres, squares = gather_rows(torch.stack(own)[None], sizes, self.group).unbind(1)
        count = counts.sum(dim=0)
        mean = (counts * centres).sum(dim=0) / count
        return mean, (squares + counts * (centres - mean).square()).sum(dim=0) / count, count
