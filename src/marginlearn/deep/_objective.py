"""What training lowers: the loss of one batch, as a module that holds all of the weights."""

from typing import Any

import torch
from torch import Tensor, nn

from marginlearn.deep._devices import half_precision
from marginlearn.deep._distributed.ranks import Ranks
from marginlearn.deep._feeds import Step
from marginlearn.deep._networks import Adapter


class Objective(nn.Module):
    """A loss may have weights of its own, as a softmax has, or read the network's."""

    def __init__(self, network: nn.Sequential, loss: nn.Module, adapter_penalty: float) -> None:
        super().__init__()
        self.network, self.loss, self.adapter_penalty = network, loss, adapter_penalty

    def forward(self, share: Tensor, step: Step, ranks: Ranks) -> tuple[Tensor, Tensor]:
        """From this rank's share of the step's items, the loss and embeddings of them all."""
        device, half = share.device, half_precision(share.device)
        with torch.autocast(device.type, half, enabled=half is not None):
            embedded = self.network(share)
        embedded = ranks.gather(embedded.float(), step.rows)
        hints = {name: _on(device, hint) for name, hint in step.hints.items()}
        value = self.loss(embedded, _on(device, step.labels), **hints)
        for layer in self.network:
            if isinstance(layer, Adapter):
                value = value + self.adapter_penalty * layer.drift()
        return value, embedded.detach()


def _on(device: torch.device, hint: Any) -> Any:
    if isinstance(hint, tuple):
        return tuple(_on(device, each) for each in hint)
    return None if hint is None else torch.as_tensor(hint, device=device)
