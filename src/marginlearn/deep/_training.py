"""The training loop: Adam on a cosine schedule, with early stopping and checkpoints.

Each step draws its random numbers from the seed and its own number, so a resumed run repeats
an unbroken one.
"""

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
from marginlearn.deep._batches import BatchSource, MiniBatch
from marginlearn.deep._checkpoints import Checkpoint
from marginlearn.deep._devices import embed, half_precision, reseed, to_device
from marginlearn.deep._distributed.ranks import Ranks
from marginlearn.deep._items import Items
from marginlearn.deep._objective import Objective
from marginlearn.deep._validation import Validation

_WARM_UP = 0.03
_SHOWN = ("loss", "score")
# Embeddings have collapsed once their spread is this fraction of their mean's norm, or of their
# spread at the first step.
_COLLAPSE = 1e-3


@dataclass
class Log:
    """A run's progress. Checkpoints store these fields by name, so they must not be renamed."""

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
    """The training loop of one fit, with everything that it needs."""

    objective: Objective
    augment: Callable[[Tensor], Tensor] | None
    items: Items
    batches: BatchSource
    validation: Validation | None
    checkpoint: Checkpoint | None
    device: torch.device
    ranks: Ranks
    max_steps: int
    learning_rate: float
    check_every: int
    patience: float
    seed: int

    def __post_init__(self) -> None:
        self._network, self._loss = self.objective.network, self.objective.loss
        trained = [each for each in self.objective.parameters() if each.requires_grad]
        if not trained:
            raise InputError("The network has no weights to train; unfreeze some of its layers.")
        self._optimizer = torch.optim.Adam(trained, self.learning_rate, fused=True)
        is_float16 = half_precision(self.device) is torch.float16
        self._scaler = torch.GradScaler(self.device.type, enabled=is_float16)
        self._embed = partial(self.ranks.embed, partial(embed, self._network, self.items))

    def run(self, advance: Advance) -> Log:
        """Train the network, and leave it with the weights that scored best in validation."""
        save_every = self.batches.refresh_every or self.check_every
        with self.ranks.replicate(self.objective) as objective:
            if (log := self._resume()) is None:
                self._check(log := Log())
            for _ in range(log.step):
                advance("resuming")
            while not self._is_done(log):
                embedded = self._step(objective, self._draw(log.step), log)
                log.first_spread = log.first_spread or _spread(embedded)
                if log.step % self.check_every == 0 or log.step == self.max_steps:
                    self._check(log, embedded)
                if log.step % save_every == 0 or self._is_done(log):
                    self.ranks.on_rank_zero(partial(self._save, log))
                advance(
                    ", ".join(f"{k} {v:.4g}" for k, v in log.history[-1].items() if k in _SHOWN)
                )
        kept = self.ranks.on_rank_zero(lambda: log.best_weights or self._weights())
        self._network.load_state_dict(kept)
        self._network.eval().zero_grad()
        if log.collapsed_at is not None:
            warnings.warn(
                f"All embeddings had collapsed to one point by step {log.collapsed_at}; "
                "lower learning_rate, use easier mining, or check that the items differ.",
                ConvergenceWarning,
                stacklevel=6,
            )
        return log

    def _is_done(self, log: Log) -> bool:
        return log.step >= self.max_steps or log.idle_checks >= self.patience

    def _draw(self, number: int) -> MiniBatch:
        random = np.random.default_rng([self.seed, number])
        if self.batches.refresh_every and number % self.batches.refresh_every == 0:
            self.batches.refresh(self._embed, random)
        reseed(self.device, random, self.ranks.rank)
        return self.ranks.on_rank_zero(lambda: self.batches.draw(random))

    def _step(self, objective: nn.Module, batch: MiniBatch, log: Log) -> Tensor:
        warm = min(1, (log.step + 1) / (_WARM_UP * self.max_steps))
        rate = self.learning_rate * warm * (1 + math.cos(math.pi * log.step / self.max_steps)) / 2
        self._optimizer.param_groups[0]["lr"] = rate
        if not (self._network.training and self._loss.training):
            objective.train()
        shard = to_device(
            torch.from_numpy(self.items.take(self.ranks.shard(batch.rows))), self.device
        )
        if self.augment is not None and len(shard):
            shard = self.augment(shard)
        value, embedded = objective(shard, batch, self.ranks)
        self._optimizer.zero_grad()
        self._scaler.scale(value).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self.ranks.rank == 0:  # Only rank 0 draws batches.
            self.batches.record(self._loss)
        log.step += 1
        log.recent.setdefault("loss", []).append(value.detach())  # Reading it would stall a GPU.
        if hasattr(self._loss, "n_active"):
            log.recent.setdefault("n_active", []).append(self._loss.n_active)
        return embedded

    def _check(self, log: Log, embedded: Tensor | None = None) -> None:
        """Validate, check for divergence and collapse, and add an entry to the history."""
        entry = self.ranks.on_rank_zero(
            lambda: {name: sum(map(float, seen)) / len(seen) for name, seen in log.recent.items()}
        )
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
            held_out = self._embed(self.validation.rows)
            entry |= self.ranks.on_rank_zero(partial(self.validation.score, held_out))
            log.idle_checks = 0 if entry["score"] > log.best_score else log.idle_checks + 1
            if entry["score"] >= log.best_score:
                log.best_score, log.best_step = entry["score"], log.step
                log.best_weights = self._weights()
        else:
            log.best_step = log.step
        log.history.append({"step": log.step, **entry})

    def _weights(self) -> dict[str, Tensor]:
        """Copy the network's weights to the CPU, from where any rank can load them."""
        return {
            name: each.to("cpu", copy=True) for name, each in self._network.state_dict().items()
        }

    @property
    def _parts(self) -> dict[str, Any]:
        weights = nn.ModuleList([self._network, self._loss])
        return {"weights": weights, "optimizer": self._optimizer, "scaler": self._scaler}

    def _save(self, log: Log) -> None:
        if self.checkpoint is not None:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            memory = torch.from_numpy(self.batches.loss_cache)
            self.checkpoint.write(state | {"log": vars(log), "memory": memory})

    def _resume(self) -> Log | None:
        state = self.ranks.on_rank_zero(lambda: self.checkpoint.read() if self.checkpoint else None)
        if state is None:
            return None
        for name, part in self._parts.items():
            if state[name]:  # A run that needed no scaler left it empty, and it starts afresh.
                part.load_state_dict(state[name])
        self.batches.loss_cache[:] = state["memory"].numpy()
        return Log(**state["log"])


def _spread(embedded: Tensor) -> float:
    return float(embedded.float().std(dim=0).norm())
