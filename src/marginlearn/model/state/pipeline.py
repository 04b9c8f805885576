"""The four fitted stages: items → encoder → metric → gallery → head."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import has_extra
from marginlearn.compute._threads import row_blocks
from marginlearn.data import Encoder, as_document
from marginlearn.model._spaces import HASHED_WIDTH, Spaces, apply, dense, head_input
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.calibration.probabilities import Calibrator, Probabilities
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.calibration.thresholds import Calibration
from marginlearn.model.methods.heads import CLASSES, HEADS_FOR
from marginlearn.model.methods.heads.knn import SCORED_NEIGHBORS, predict_by_nearest
from marginlearn.model.methods.heads.prediction import Prediction, joined
from marginlearn.model.methods.heads.protocol import Head, Search
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.neighbors import Index
from marginlearn.neighbors._edited import EditedIndex, EditedRows
from marginlearn.neighbors._partition import Partition
from marginlearn.retrieval._index import HybridIndex, Queries

# A class that `add` brings with fewer rows can hardly win a vote or move a boundary.
_FEW_ROWS = 5
_PARTITIONED_ROWS = 50_000  # An approximate index of fewer is built in a moment.
_OF_GALLERY = "spaces", "index", "_vector_index", "_unedited"


@dataclass(frozen=True)
class Predictor:
    """A head, with what turns its predictions into probabilities and answers, or intervals."""

    head: str
    estimator: Any
    reads: str  # "embeddings", the encoder's "vectors", "both", or "sparse" vectors unhashed
    calibrator: Calibrator = field(default_factory=Calibrator)
    class_weights: dict[str, float] = field(default_factory=dict)  # move the threshold; 1 if absent
    nearest_calibrator: Calibrator = field(default_factory=Calibrator)
    added_classes: list[str] = field(default_factory=list)
    predicts: str = CLASSES
    intervals: Intervals | None = None  # for numbers, once calibrated
    tag_calibrator: TagCalibrator | None = None

    @property
    def implementation(self) -> Head:
        return HEADS_FOR[self.predicts][self.head]


@dataclass(frozen=True)
class Pipeline:
    encoder: Encoder
    metric: Any  # None for the unlearned distance
    gallery: Gallery
    predictor: Predictor | None = None
    calibration: Calibration | None = None  # None only in a model of format 1
    partition: Partition | None = None  # of the approximate index, for a large gallery

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces.of(self.metric, self.gallery.vectors)

    @cached_property
    def index(self) -> Index | EditedIndex:
        if isinstance(self.gallery.held, EditedRows):
            return self._edited(self._unedited.index, self.metric)
        return Index._over(self.spaces.embeddings)

    @cached_property
    def approximate_index(self) -> Index | EditedIndex:
        if isinstance(self.gallery.held, EditedRows) and "approximate_index" in vars(
            self._unedited
        ):
            return self._edited(self._unedited.approximate_index, self.metric)
        return Index._over(self.spaces.embeddings, approximate=True, partition=self.partition)

    @cached_property
    def _vector_index(self) -> Index | EditedIndex:
        if self.metric is None:
            return self.index
        if isinstance(self.gallery.held, EditedRows):
            return self._edited(self._unedited._vector_index, None)
        return Index._over(apply(None, self.gallery.vectors))

    @cached_property
    def _unedited(self) -> "Pipeline":
        """The pipeline whose indexes those of an edited gallery build on."""
        base = EditedRows.of(self.gallery.held).base
        gallery = Gallery.of(base, np.arange(len(base)), None, {})
        return Pipeline(self.encoder, self.metric, gallery)

    def _edited(self, index: Any, metric: Any) -> EditedIndex:
        rows = EditedRows.of(self.gallery.held)
        added = apply(metric, rows.added) if len(rows.added) else rows.added
        return EditedIndex(index, rows.removed, added)

    @cached_property
    def hybrid_index(self) -> HybridIndex:
        """The index that `queries` are for. Items other than documents have no words in it."""
        gallery = self.gallery
        if gallery.passages is None:
            return HybridIndex(dense(gallery.vectors), np.ones(len(gallery), np.intp), None)
        return gallery.passages.index(gallery.vectors)

    @property
    def dense_width(self) -> int:
        """How many numbers an item takes on its way to an embedding."""
        return HASHED_WIDTH if self.encoder.is_sparse else self.encoder.width

    @property
    def predicts_by_metric(self) -> bool:
        """Whether a learned distance has a part in the predictions."""
        if (predictor := self.predictor) is None:
            return False
        reads_metric = self.metric is not None and predictor.reads != "vectors"
        return reads_metric or predictor.implementation.learns_metric

    @property
    def predicts(self) -> str | None:
        """What the head predicts, "classes", "numbers" or "tags"; None without one."""
        return None if self.predictor is None else self.predictor.predicts

    def read_by(self, head_reads: str) -> Any:
        """Return what a head reads of the gallery."""
        return self.gallery.vectors if head_reads == "sparse" else self.spaces.read_by(head_reads)

    @property
    def embedded_width(self) -> int:
        held = self.gallery.held
        return apply(self.metric, (held.base if isinstance(held, EditedRows) else held)[:1]).shape[
            1
        ]

    @property
    def reads_only_neighbors(self) -> bool:
        """Whether it has no head, or one that has learned nothing of the gallery."""
        return self.predictor is None or self._from_neighbors is not None

    def with_gallery(self, gallery: Gallery) -> Self:
        """Keep the metric, and fit the head again with its settings."""
        return replace(self, gallery=gallery, partition=None).with_head(self.predictor)

    def with_edits(self, gallery: Gallery, kept: Ints, added: Floats) -> Self:
        """Take a gallery of `EditedRows`, and keep the head and the indexes."""
        partition = self.partition
        if partition is not None:
            new = apply(self.metric, added) if len(added) else np.empty((0, len(partition.centre)))
            partition = partition.edited(kept, new)
        edited = replace(self, gallery=gallery, partition=partition)
        is_edited = isinstance(self.gallery.held, EditedRows)
        vars(edited)["_unedited"] = self._unedited if is_edited else self
        return edited

    def with_partition(self) -> Self:
        """Build the approximate index of a large gallery, if FAISS is there to search it."""
        is_wanted = len(self.gallery) >= _PARTITIONED_ROWS and not self.encoder.document
        if not (is_wanted and has_extra("ann")):
            return self
        from marginlearn.neighbors._approximate import partition_of

        return self.having(partition=partition_of(self.spaces.embeddings))

    def with_head(self, predictor: Predictor | None) -> Self:
        """Fit a copy of this head on the gallery."""
        if predictor is not None:
            X, head = self.read_by(predictor.reads), predictor.implementation
            estimator = head.fit(clone(predictor.estimator), X, self.gallery.targets)
            predictor = replace(predictor, estimator=estimator)
        return self.having(predictor=predictor)

    def having(self, **head_or_calibration: Any) -> Self:
        """Replace what comes after the gallery, and keep the embeddings and their index."""
        changed = replace(self, **head_or_calibration)
        vars(changed).update({k: v for k, v in vars(self).items() if k in _OF_GALLERY})
        return changed

    def embed(self, items: pd.DataFrame, *, as_queries: bool = False) -> Floats:
        encoder = self.encoder.for_queries() if as_queries else self.encoder
        embedded = apply(self.metric, encoder.transform(items))
        if as_queries and hasattr(self.metric, "transform_queries") and not encoder.document:
            return self.metric.transform_queries(embedded)
        return embedded

    def queries(self, items: pd.DataFrame) -> Queries:
        """Encode what is searched for, and leave it to the caller to apply the metric."""
        encoder = self.encoder.for_queries()
        if not encoder.document:
            return self.hybrid_index.queries(dense(encoder.transform(items)))
        texts = encoder.documents(items)
        return self.hybrid_index.queries(encoder.encode_documents(texts), texts, self.document)

    def document(self, row: int) -> str:
        """Return all of a stored document's text."""
        return as_document(self.gallery.columns[name][row] for name in self.encoder.document)

    def nearest_distances(self, vectors: Floats) -> Floats:
        """Measure to the nearest stored item."""
        return self.index.search(apply(self.metric, vectors), 1)[0][:, 0]

    def head_prediction(self, vectors: Floats) -> Any:
        """Return what the head says: a `Prediction` of classes, or else an array."""
        predictor, tags = self._predictor, self.gallery.tags
        n_classes = len(tags.names if tags else self.gallery.classes)
        width = max(self.dense_width, predictor.implementation.values_per_row(n_classes), 64)
        parts = [
            self._predict(head_input(self.metric, vectors[block], predictor.reads))
            for block in row_blocks(vectors.shape[0], max(64, 2**23 // width))
        ]
        return joined(parts)

    def nearest_prediction(self, vectors: Floats) -> tuple[Prediction, Floats]:
        """Predict by the nearest stored item, and return the distance to it too."""
        distances, rows = self.index.search(apply(self.metric, vectors), SCORED_NEIGHBORS)
        return predict_by_nearest(distances, self.gallery.codes[rows]), distances[:, 0]

    def predict(self, vectors: Floats) -> tuple[Ints, Probabilities]:
        """Return each row's position in ``gallery.classes``, and all classes' probabilities."""
        predictor, classes, sizes = self._predictor, self.gallery.classes, self.gallery.class_sizes
        found = predictor.calibrator.probabilities(self.head_prediction(vectors), sizes)
        answers = predictor.calibrator.answers(found, self._class_weights)
        added = predictor.added_classes
        if added and (is_small := (sizes < _FEW_ROWS) & np.isin(classes, added)).any():
            nearest = self.nearest_prediction(vectors)[0]
            wins = is_small[nearest.answers]
            theirs = predictor.nearest_calibrator.probabilities(nearest, sizes)
            for name, values in vars(found).items():
                values[wins] = getattr(theirs, name)[wins]
            answers = np.where(wins, nearest.answers, answers)
        return answers, found

    def predict_tags(self, vectors: Floats) -> tuple[TagSets, Floats]:
        """Return the tags that reach their thresholds, and every tag's probability."""
        assert self.gallery.tags is not None
        calibrator, names = self.tag_calibrator, self.gallery.tags.names
        chances = calibrator.probabilities(self.head_prediction(vectors), names)
        return TagSets(names, csr_array(chances >= calibrator.thresholds(names))), chances

    @property
    def tag_calibrator(self) -> TagCalibrator:
        return self._predictor.tag_calibrator or TagCalibrator()

    @property
    def _predictor(self) -> Predictor:
        assert self.predictor is not None
        return self.predictor

    @cached_property
    def _predict(self) -> Callable[[Any], Any]:
        predictor = self._predictor
        if (from_neighbors := self._from_neighbors) is not None:
            index = self.index if predictor.reads == "embeddings" else self._vector_index
            return lambda queries: from_neighbors(partial(index.search, queries))
        X, head = self.read_by(predictor.reads), predictor.implementation
        return head.predictor(predictor.estimator, X, self.gallery.targets)

    @property
    def _from_neighbors(self) -> Callable[[Search], Any] | None:
        predictor = self._predictor
        return predictor.implementation.from_neighbors(predictor.estimator, self.gallery.targets)

    @cached_property
    def _class_weights(self) -> Floats:
        weights = self._predictor.class_weights
        return np.array([weights.get(name, 1.0) for name in self.gallery.classes])

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
