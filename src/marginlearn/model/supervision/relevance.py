"""Supervision by the items that answer each query. The queries are never stored."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, listed, option
from marginlearn.data import (
    Schema,
    Table,
    as_text,
    click_columns,
    id_column_of,
    read_clicks,
    read_items,
)
from marginlearn.evaluation._ranking import CUTOFF, ranking_scores
from marginlearn.evaluation._scores import NAMES, Score, mean
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.folds import Fold, random_folds, time_folds
from marginlearn.model.supervision.protocol import Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Columns, Training, read_collection
from marginlearn.retrieval._index import HybridIndex, Queries
from marginlearn.retrieval._terms import words_of

_DEPTH = 1000  # An answer further down adds nothing to the reciprocal rank.
_WORDS_ALONE = 1e9  # a weight under which the embedding only breaks ties
_SCORED_BLOCK = 1000
_MOST_QUERIES = 30_000


@dataclass(frozen=True)
class Relevance(Supervision):
    """An example is a query with all its answers, so no split parts them."""

    name, noun, gives, learned_from = "relevant", "query", "clicks", "queries and their answers"
    auto_metrics = "none", "query-adapter"
    has_threshold, ranks_items, is_table = False, True, True

    _task: Task
    frame: pd.DataFrame  # the queries, as an encoder reads them
    names: Labels
    grades: Any  # a CSR matrix, with a row for each query and a column for each item
    groups: Ints | None = None
    times: Floats | None = None
    encoded: tuple[HybridIndex, Queries] | None = None

    @property
    def task(self) -> Task:
        return self._task

    @property
    def units(self) -> Ints:
        return np.arange(len(self)) if self.groups is None else self.groups

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def quality_name(cls, task: Task) -> str:
        return NAMES["ndcg_at_10"]

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        assert items is not None
        parts = [each for each in (columns.group, columns.time) if isinstance(each, str)]
        own = columns.id if isinstance(columns.id, str) else None
        named = click_columns(table, own, parts)
        id = id_column_of(items, table, named) if columns.id is None else columns.id
        schema, read = read_collection(items, replace(columns, id=id), has_queries=True)
        training = Training(schema, task, read, np.empty(0, object), items.source)
        known, firsts = cls._read(task, table, named, training)
        groups, times = columns.groups_and_times(table)
        known = replace(
            known,
            groups=None if groups is None else pd.factorize(groups[firsts])[0],
            times=None if times is None else times[firsts],
        )
        if len(known) > _MOST_QUERIES:
            warnings.warn(
                f"Drew {_MOST_QUERIES:,} of the {len(known):,} queries at random, since more would "
                "take long to encode and teach little; give fewer to choose them yourself.",
                stacklevel=2,
            )
            drawn = np.random.default_rng(0).permutation(len(known))[:_MOST_QUERIES]
            known = known.take(np.sort(drawn))[0]
        return schema, Dataset(read, known)

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        named = click_columns(table, training.schema.id, [])
        return Dataset(training.items, cls._read(task, table, named, training)[0])

    @classmethod
    def _read(cls, task: Task, table: Table, named: Any, training: Training) -> tuple[Self, Ints]:
        """Return the queries, and the row in which each first comes."""
        schema, ids = training.schema, training.items.ids
        clicks = read_clicks(table, named, ids, training.source)
        cells = table.frame[named.query].iloc[clicks.rows]
        queries, keys = pd.factorize(as_text(cells))
        if schema.texts:  # Case and punctuation make no other query.
            folded = np.array([" ".join(words_of(key)) or key for key in keys], object)
            queries = pd.factorize(folded)[0][queries]
        firsts = np.unique(queries, return_index=True)[1]
        frame = _read_queries(schema, table, cells.iloc[firsts])
        best = pd.Series(clicks.grades).groupby([queries, clicks.items]).max()
        places = tuple(best.index.get_level_values(level) for level in (0, 1))
        grades = csr_array((best.to_numpy(), places), (len(firsts), len(ids)))
        return cls(task, frame, as_text(cells.iloc[firsts]), grades), clicks.rows[firsts]

    def prepared(self, pipeline: Pipeline) -> Self:
        return replace(self, encoded=(pipeline.hybrid_index, pipeline.queries(self.frame)))

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        arrays = self.names, self.grades, self.groups, self.times
        taken: list[Any] = [None if each is None else each[examples] for each in arrays]
        taken.append(self.encoded and (self.encoded[0], self.encoded[1].take(examples)))
        part = type(self)(self.task, self.frame.iloc[examples], *taken)
        return part, np.arange(self.grades.shape[1])

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        if self.times is not None:
            return time_folds(self.times, self.groups)
        return random_folds(len(self), self.groups, seed)

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        part = self if examples is None else self.take(examples)[0]
        assert part.encoded is not None
        return metric.fit_relevance(*part.encoded, part.grades)

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        part = self.take(fold.query)[0]
        assert part.encoded is not None
        index, queries = part.encoded
        found = index.search(queries if metric is None else metric.adapt(queries), CUTOFF)
        return ranking_scores(found.items, part.grades)["ndcg_at_10"]

    def quality(self, values: Floats, queries: Ints) -> Score:
        return mean(values)

    def answered_queries(self) -> tuple[pd.DataFrame, Labels, Any]:
        return self.frame, self.names, self.grades

    def rankers(self, pipeline: Pipeline) -> dict[str, Queries]:
        """Return the queries as the "model" ranks by them, and as each unlearned way does."""
        plain = pipeline.queries(self.frame)
        found = {"model": plain if pipeline.metric is None else pipeline.metric.adapt(plain)}
        found["baseline"] = pipeline.hybrid_index.queries(plain.vectors)
        if plain.word_weight:
            no_discounts = found["baseline"].discounts
            found["BM25"] = replace(plain, discounts=no_discounts, word_weight=_WORDS_ALONE)
            found |= {} if pipeline.metric is None else {"hybrid search": plain}
        return found

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        def scores(queries: Queries) -> dict[str, Score]:
            parts = []
            for start in range(0, len(self), _SCORED_BLOCK):
                rows = slice(start, start + _SCORED_BLOCK)
                found = pipeline.hybrid_index.search(queries.take(rows), _DEPTH).items
                parts.append(ranking_scores(found, self.grades[rows]))
            return {key: mean(np.concatenate([each[key] for each in parts])) for key in parts[0]}

        rivals = {name: scores(queries) for name, queries in self.rankers(pipeline).items()}
        model = rivals.pop("model")
        return Evaluation(pipeline, items, self, model, rivals, [*model])


def _read_queries(schema: Schema, table: Table, cells: pd.Series) -> pd.DataFrame:
    """Read texts, or else items of the one kind that the model has."""
    if schema.texts:
        schema = Schema({schema.texts[0]: "text"})
    if schema.array_width is None and (schema.only_item or ("", "sparse"))[1] == "sparse":
        raise InputError(
            f"A query is a text, an image or a vector, and the items have only "
            f"{listed(schema.features)}; name their columns of text with {option('text')}."
        )
    name = schema.only_item[0] if schema.only_item else "query"
    return read_items(schema, Table(cells.to_frame(name), table.source, folder=table.folder))
