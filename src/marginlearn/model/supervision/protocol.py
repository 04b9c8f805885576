"""What `Model` needs of a kind of supervision."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import option
from marginlearn.data import Encoder, Schema, Table
from marginlearn.evaluation._scores import Score
from marginlearn.model.calibration.probabilities import Calibrator
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.calibration.thresholds import Sample
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.model.supervision.folds import Fold
from marginlearn.model.supervision.reading import Columns, Items, Training
from marginlearn.retrieval._index import Queries

# A class is rare if the others are, on average, over this many times as large.
RARITY = 4


@dataclass(frozen=True)
class Dataset:
    items: Items | Gallery  # a gallery if the examples name items that a model holds
    supervision: "Supervision"
    unlabelled: Items | None = None  # further rows, which are stored and not learned from

    def take(self, examples: Ints) -> "Dataset":
        """Return these examples, with the items that they speak of."""
        supervision, rows = self.supervision.take(examples)
        return Dataset(self.items.take(rows), supervision, self.unlabelled)

    def encoded(self, schema: Schema, encoder: Encoder) -> Gallery:
        if isinstance(self.items, Gallery):
            return self.items
        known = self.supervision
        return self.items.encoded(
            schema, encoder, known.labels, numbers=known.numbers, tags=known.tags
        )


@dataclass(frozen=True)
class CalibratedHead:
    """What a head's out-of-fold predictions come to."""

    scores: dict[str, Score]
    error: float  # from 0 to 1: the share of wrong classes, or of the variance left unexplained
    calibrator: Calibrator = field(default_factory=Calibrator)
    class_weights: dict[str, float] = field(default_factory=dict)
    tag_calibrator: TagCalibrator | None = None


@dataclass(frozen=True)
class Evaluation:
    """A model and the unlearned candidates, scored on the same examples."""

    pipeline: Pipeline
    items: Gallery
    supervision: "Supervision"
    model: dict[str, Score]
    unlearned: dict[str, dict[str, Score]]  # "baseline" first. The others may lack some scores.
    leading: list[str]  # the scores that a summary shows
    rare: dict[str, Any] | None = None
    details: dict[str, Any] | None = None  # further entries for `evaluate`
    predictions: Any = None  # codes of classes, numbers or `TagSets`


class Supervision(Protocol):
    """What is known of some items. An *example* is one labelled row, pair, triplet or query."""

    name: ClassVar[str]  # its keyword and flag
    member_keywords: ClassVar[tuple[str, ...]] = ()  # one, if columns name an example's items
    n_members: ClassVar[int] = 0
    noun: ClassVar[str]
    gives: ClassVar[str]  # what a metric must be able to learn from
    aims: ClassVar[
        tuple[str, ...]
    ] = ()  # the scores that ``score_by`` may name, the usual one first
    auto_metrics: ClassVar[tuple[str, ...]]
    predicts: ClassVar[str] = ""  # which table its heads come from, if it has any
    reference_head: ClassVar[str] = ""  # the unlearned one beside which a named method is scored
    sparse_heads: ClassVar[tuple[str, ...]] = ()  # those of "auto" for wide sparse rows
    has_threshold: ClassVar[bool] = True  # between same and different
    is_supervised: ClassVar[bool] = True
    ranks_items: ClassVar[bool] = False  # Then texts are documents, and any split keeps all items.
    reads_spelling: ClassVar[bool] = False  # whether texts get TF-IDF beside a pretrained encoder
    is_table: ClassVar[bool] = False  # whether its keyword gives the examples, and data the items
    learned_from: ClassVar[str] = "pairs or triplets"  # for messages about a model with no head

    @property
    def task(self) -> Task: ...

    @property
    def units(self) -> Ints:
        """A number for each example. Those that share one are not independent."""

    @property
    def is_independent(self) -> bool:
        """Whether any one example may be predicted from all the others: no groups, and no time."""
        return False

    @property
    def labels(self) -> Labels | None:
        """Each item's class as text, for the gallery."""
        return None

    @property
    def numbers(self) -> Floats | None:
        """Each item's number, for the gallery."""
        return None

    @property
    def tags(self) -> TagSets | None:
        """Each item's tags, for the gallery."""
        return None

    @property
    def given_classes(self) -> Labels:
        """The classes as the user gave them, in the order of their text."""
        return np.empty(0, object)

    @property
    def codes(self) -> Ints:
        """Each item's class, as a metric learns it. Only a kind with heads needs it."""
        raise TypeError(f"{self.name} has no heads")

    @property
    def targets(self) -> Any:
        """What a head learns to predict, for each item."""
        return self.codes if self.numbers is None else self.numbers

    def __len__(self) -> int: ...

    @classmethod
    def usage(cls) -> str:
        """Say how this kind is asked for."""
        return " with ".join(map(option, dict.fromkeys([*cls.member_keywords, cls.name])))

    @classmethod
    def auto_heads(cls, are_embeddings: bool, open_set: bool) -> list[tuple[str, str]]:
        """Name the heads that "auto" tries, each with what it reads, the simplest first."""
        return []

    @classmethod
    def quality_name(cls, task: Task) -> str:
        """Say what `quality` measures."""

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        """Read and check training examples."""

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        """Read examples to score on. ``values``, if given, replace the task's column."""

    @classmethod
    def read_reported(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        """Read what a report is on: examples to score, or items with no supervision."""
        return cls.read_test(task, table, items, values, training)

    @classmethod
    def read_added(cls, fitted: FittedModel, table: Table, label: Any, id: Any) -> Dataset | Items:
        """Read items for the gallery, and what it stores of them, which ``label`` may give."""
        return Items.read(fitted.schema, table, fitted.schema.read_ids(table, id))

    @classmethod
    def of_gallery(cls, task: Task, gallery: Gallery) -> Self | None:
        """Return what a gallery itself knows of its items, by which an edit is calibrated."""
        return None

    def prepared(self, pipeline: Pipeline) -> Self:
        """Encode what the examples hold besides items, so that a metric can be fitted."""
        return self

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        """Return these examples, and the rows of their items, by which they are now numbered."""

    def sample(self, most: int) -> Ints | None:
        """Draw about so many examples to choose a method on, or return None for all."""
        return None

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        """Split into cross-validation folds; empty if there are too few examples."""

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        """Fit a metric on some of the examples, or on all, and return it."""

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        """Return a value for each query, from which `quality` follows. ``embed`` takes items."""

    def quality(self, values: Floats, queries: Ints) -> Score:
        """Score a metric by what `validate` gave on all folds. More is better."""

    def calibrate_head(self, prediction: Any, queries: Ints) -> CalibratedHead:
        """Calibrate and score out-of-fold predictions. Only a kind with heads needs it."""
        raise TypeError(f"{self.name} has no heads")

    @property
    def criterion(self) -> str:
        """What the threshold between same and different makes highest."""
        return "balanced"

    def distances(
        self, embed: Callable[[Ints], Floats], examples: Ints, random: np.random.Generator
    ) -> Sample:
        """Measure pairs of the same and of different items, for that threshold."""
        return Sample(examples[:0], {})

    def labelled_pairs(self) -> tuple[Ints, Bools] | None:
        """Return pairs of items and whether each is the same, if the examples say so."""
        return None

    def answered_queries(self) -> tuple[pd.DataFrame, Labels, Any] | None:
        """Return queries, their names and a CSR matrix of their grades for the items, if any."""
        return None

    def rankers(self, pipeline: Pipeline) -> dict[str, Queries]:
        """Return those queries as the "model" ranks by them, and as each unlearned way does."""
        return {}

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        """Score a model beside the unlearned candidates. If ``quick``, a slow score may sample."""
