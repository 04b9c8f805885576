"""The one training loop: Adam on a cosine schedule, with early stopping and checkpoints.

Each step draws its random numbers from the seed and its own number, so a resumed run repeats
an unbroken one.
"""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from marginlearn._base.errors import InputError
from marginlearn.compute._progress import Advance
from marginlearn.deep._checkpoints import Checkpoint
from marginlearn.deep._devices import embed, half_precision, reseed
from marginlearn.deep._feeds import Feed, Step
from marginlearn.deep._items import Items
from marginlearn.deep._validation import Validation

_WARM_UP = 0.03
_SHOWN = ("loss", "score")
# Embeddings have collapsed when their spread is this share of their size, or of their first.
_COLLAPSE = 1e-3


@dataclass
class Log:
    """How far a run has come. It holds only what a checkpoint can."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    recent: dict[str, list[Any]] = field(default_factory=dict)  # since the last check
    best_weights: dict[str, Tensor] | None = None
    best_step: int = 0
    best_score: float = -math.inf
    idle_checks: int = 0
    first_spread: float = 0.0
    collapsed_at: int | None = None


@dataclass
class Trainer:
    network: nn.Module
    loss: nn.Module
    penalty: Callable[[], Tensor] | None
    augment: Callable[[Tensor], Tensor] | None
    items: Items
    feed: Feed
    validation: Validation | None
    checkpoint: Checkpoint | None
    device: torch.device
    max_steps: int
    learning_rate: float
    check_every: int
    patience: float
    seed: int

    def __post_init__(self) -> None:
        # A loss may have weights of its own, as a softmax has.
        self._both = nn.ModuleList([self.network, self.loss]).to(self.device)
        trained = [each for each in self._both.parameters() if each.requires_grad]
        if not trained:
            raise InputError("The network has no weights to train; unfreeze some of its layers.")
        self._optimizer = torch.optim.Adam(trained, self.learning_rate, fused=True)
        self._half = half_precision(self.device)
        self._scaler = torch.GradScaler("cuda", enabled=self._half is torch.float16)
        self._embed = partial(embed, self.network, self.items)

    def run(self, advance: Advance) -> Log:
        """Train, and leave the network with the weights that validated best."""
        if (log := self._resume()) is None:
            self._check(log := Log())
        for _ in range(log.step):
            advance("resuming")
        while not self._is_done(log):
            random = np.random.default_rng([self.seed, log.step])
            if self.feed.period and log.step % self.feed.period == 0:
                self.feed.refresh(self._embed, random)
            reseed(self.device, random)
            embedded = self._step(self.feed.draw(random), log)
            log.first_spread = log.first_spread or _spread(embedded)
            if log.step % self.check_every == 0 or log.step == self.max_steps:
                self._check(log, embedded)
            if log.step % (self.feed.period or self.check_every) == 0 or self._is_done(log):
                self._save(log)
            advance(", ".join(f"{k} {v:.4g}" for k, v in log.history[-1].items() if k in _SHOWN))
        if log.best_weights is not None:
            self.network.load_state_dict(log.best_weights)
        self.network.eval().zero_grad()
        if log.collapsed_at is not None:
            warnings.warn(
                f"All embeddings had collapsed to one point by step {log.collapsed_at}; "
                "lower learning_rate, use easier mining, or check that the items differ.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return log

    def _is_done(self, log: Log) -> bool:
        return log.step >= self.max_steps or log.idle_checks >= self.patience

    def _step(self, step: Step, log: Log) -> Tensor:
        warm = min(1, (log.step + 1) / (_WARM_UP * self.max_steps))
        rate = self.learning_rate * warm * (1 + math.cos(math.pi * log.step / self.max_steps)) / 2
        self._optimizer.param_groups[0]["lr"] = rate
        if not (self.network.training and self.loss.training):
            self._both.train()
        batch = torch.from_numpy(self.items.take(step.rows)).to(self.device)
        if self.augment is not None:
            batch = self.augment(batch)
        with torch.autocast(self.device.type, self._half, enabled=self._half is not None):
            embedded = self.network(batch)
        hints = {name: self._on_device(hint) for name, hint in step.hints.items()}
        value = self.loss(embedded.float(), self._on_device(step.labels), **hints)
        if self.penalty is not None:
            value = value + self.penalty()
        self._optimizer.zero_grad()
        self._scaler.scale(value).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.feed.record(self.loss)
        log.step += 1
        log.recent.setdefault("loss", []).append(value.detach())  # Reading it would stall a GPU.
        if hasattr(self.loss, "n_active"):
            log.recent.setdefault("n_active", []).append(self.loss.n_active)
        return embedded.detach()

    def _on_device(self, hint: Any) -> Any:
        if isinstance(hint, tuple):
            return tuple(map(self._on_device, hint))
        return None if hint is None else torch.as_tensor(hint, device=self.device)

    def _check(self, log: Log, embedded: Tensor | None = None) -> None:
        entry = {name: sum(map(float, seen)) / len(seen) for name, seen in log.recent.items()}
        log.recent.clear()
        if embedded is not None:
            spread, size = _spread(embedded), float(embedded.float().mean(dim=0).norm())
            if not math.isfinite(entry["loss"] + spread):
                raise InputError(
                    f"The loss is no longer finite at step {log.step}; "
                    "lower learning_rate, or scale the items."
                )
            if spread <= _COLLAPSE * max(size, log.first_spread) and log.collapsed_at is None:
                log.collapsed_at = log.step
        if self.validation is not None:
            entry |= self.validation.score(self._embed(self.validation.rows))
            log.idle_checks = 0 if entry["score"] > log.best_score else log.idle_checks + 1
            if entry["score"] >= log.best_score:
                log.best_score, log.best_step = entry["score"], log.step
                log.best_weights = copy.deepcopy(self.network.state_dict())
        else:
            log.best_step = log.step
        log.history.append({"step": log.step, **entry})

    @property
    def _parts(self) -> dict[str, Any]:
        return {"weights": self._both, "optimizer": self._optimizer, "scaler": self._scaler}

    def _save(self, log: Log) -> None:
        if self.checkpoint is not None:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            memory = torch.from_numpy(self.feed.memory)
            self.checkpoint.write(state | {"log": vars(log), "memory": memory})

    def _resume(self) -> Log | None:
        if self.checkpoint is None or (state := self.checkpoint.read()) is None:
            return None
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.feed.memory[:] = state["memory"].numpy()
        return Log(**state["log"])


def _spread(embedded: Tensor) -> float:
    return float(embedded.float().std(dim=0).norm())
