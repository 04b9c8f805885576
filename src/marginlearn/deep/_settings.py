"""The checked hyperparameters that `DeepMetric` hands to the code that trains it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from marginlearn._base.files import FilePath
from marginlearn._base.settings import (
    check_flag,
    check_integer,
    check_n_jobs,
    check_number,
    check_positive,
)


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of one fit. `DeepMetric` documents them, and holds their defaults."""

    network: Any  # a name, or the caller's module
    loss: Any  # likewise
    n_components: int | None
    max_steps: int
    hidden: Sequence[int] | None
    normalize: bool | str
    margin: float | None
    mining: str
    batch_size: int
    per_class: int
    mine_every: int | None
    n_clusters: int
    out_of_category: float
    augment: Any
    learning_rate: float | None
    adapter_penalty: float
    validation_fraction: float
    open_set: bool
    check_every: int
    patience: int | None
    checkpoint: FilePath | None
    device: str
    n_jobs: int | None
    verbose: bool
    random_state: int | np.random.RandomState | None

    @classmethod
    def of(cls, estimator: object) -> Self:
        """Read the settings from an estimator's attributes."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        least = {"max_steps": 1, "batch_size": 4, "per_class": 2, "n_clusters": 1, "check_every": 1}
        optional = ["n_components", "mine_every", "patience"]
        least |= {name: 1 for name in optional if getattr(self, name) is not None}
        for name, minimum in least.items():
            check_integer(name, getattr(self, name), minimum)
        for width in [] if self.hidden is None else np.atleast_1d(self.hidden).tolist():
            check_integer("Each of hidden", width, 1)
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
        if self.normalize != "auto":
            check_flag("normalize", self.normalize)
        if not callable(self.augment):
            check_flag("augment", self.augment)
        check_flag("open_set", self.open_set)
        check_number("out_of_category", self.out_of_category, 0, 1)
        check_number("adapter_penalty", self.adapter_penalty, 0)
        check_number("validation_fraction", self.validation_fraction, 0, 0.5)
        check_n_jobs(self.n_jobs)
