"""The training objective: the loss of one batch, as a module that holds all trained weights."""

from typing import Any

import torch
from torch import Tensor, nn

from marginlearn.deep._batches import MiniBatch
from marginlearn.deep._devices import half_precision, has_float64
from marginlearn.deep._distributed.ranks import Ranks
from marginlearn.deep._networks import Adapter


class Objective(nn.Module):
    """The network and the loss as one module.

    A loss may have weights of its own, as a softmax has, or may read the network's.
    """

    def __init__(
        self, network: nn.Sequential, loss: nn.Module, adapter_penalty: float, device: torch.device
    ) -> None:
        super().__init__()
        self.network, self.loss, self.adapter_penalty = network, loss.to(device), adapter_penalty
        self._device = device

    def forward(self, shard: Tensor, batch: MiniBatch, ranks: Ranks) -> tuple[Tensor, Tensor]:
        """Embed this rank's shard, and return the loss and embeddings of the whole batch."""
        device, half = self._device, half_precision(self._device)
        with torch.autocast(device.type, half, enabled=half is not None):
            embedded = self.network(shard)
        embedded = ranks.gather(embedded.float(), batch.rows)
        keywords = {name: _to_device(device, value) for name, value in batch.loss_keywords.items()}
        total = self.loss(embedded, _to_device(device, batch.labels), **keywords)
        for layer in self.network:
            if isinstance(layer, Adapter):
                total = total + self.adapter_penalty * layer.drift()
        return total, embedded.detach()


def _to_device(device: torch.device, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_to_device(device, each) for each in value)
    if value is None:
        return None
    values = torch.as_tensor(value)
    is_too_wide = values.is_floating_point() and not has_float64(device)
    return (values.float() if is_too_wide else values).to(device)
