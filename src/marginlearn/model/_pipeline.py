"""The four fitted stages: items → encoder → metric → gallery → head."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.data._encoder import Encoder
from marginlearn.model._calibration import Calibration, Confidence
from marginlearn.model._gallery import Gallery
from marginlearn.model._heads import RIVALS, Answers, answer_by_nearest
from marginlearn.model._methods import method_of
from marginlearn.model._spaces import Spaces, apply
from marginlearn.neighbors import Index, NeighborsClassifier
from marginlearn.svm import SVC

# A class that `add` brings with fewer rows can hardly win a vote or move a boundary.
_FEW_ROWS = 5


@dataclass(frozen=True)
class Pipeline:
    """It is part of the model file. Its cached properties are not."""

    encoder: Encoder
    metric: Any  # None for the unlearned distance
    gallery: Gallery
    head: Any  # what is stored of it; None if the gallery has no classes
    head_reads: str = "embeddings"  # or the encoder's "vectors", or "both"
    calibration: Calibration | None = None  # None only in a model of format 1
    added_classes: list[str] | None = None

    @cached_property
    def spaces(self) -> Spaces:
        return self.spaces_of(self.gallery.vectors)

    @cached_property
    def index(self) -> Index:
        return Index._over(self.spaces.embeddings)

    @cached_property
    def approximate_index(self) -> Index:
        return Index._over(self.spaces.embeddings, approximate=True)

    @cached_property
    def classifier(self) -> Any:
        """The head with the gallery's rows, if it reads them. It predicts positions in classes."""
        return method_of(self.head).attach(self.head, *self.lesson)

    @property
    def lesson(self) -> tuple[Any, Ints]:
        return self.spaces.read_by(self.head_reads), self.gallery.codes

    def spaces_of(self, vectors: Floats) -> Spaces:
        return Spaces.of(self.metric, vectors)

    def with_gallery(self, gallery: Gallery) -> Self:
        """Keep the metric, and fit the head again with its settings."""
        moved = replace(self, gallery=gallery)
        if self.head is None or isinstance(self.head, NeighborsClassifier):  # It stores no fit.
            return moved
        return replace(moved, head=method_of(self.head).prepare(clone(self.head), *moved.lesson))

    def embed(self, items: pd.DataFrame) -> Floats:
        return apply(self.metric, self.encoder.transform(items))

    def blocks(self, n_rows: int) -> list[slice]:
        """Of so many rows that neither their vectors nor the head's scores take much memory."""
        n_scores = n_classes = len(self.gallery.classes)
        if isinstance(self.head, SVC | NeighborsClassifier):
            n_scores = n_classes**2 // 2 if isinstance(self.head, SVC) else 0
        width = max(self.encoder.width, n_scores, 64)
        return row_blocks(n_rows, max(64, 2**23 // width))

    def head_answers(self, spaces: Spaces) -> Answers:
        return method_of(self.head).answer(self.classifier, spaces.read_by(self.head_reads))

    def nearest_answers(self, embeddings: Floats) -> tuple[Answers, Floats]:
        """With them come the ``nearest_distances``."""
        distances, rows = self.index.search(embeddings, RIVALS)
        return answer_by_nearest(distances, self.gallery.codes[rows]), distances[:, 0]

    def nearest_distances(self, vectors: Floats) -> Floats:
        """To the nearest stored item: what ``--reject`` is calibrated on, and decides by."""
        return self.index.search(apply(self.metric, vectors), 1)[0][:, 0]

    def predict(self, vectors: Floats) -> tuple[Ints, Floats]:
        """Each row's position in ``gallery.classes``, and the chance that it is right."""
        parts = [
            self._predict(self.spaces_of(vectors[block])) for block in self.blocks(len(vectors))
        ]
        codes, confidences = map(np.concatenate, zip(*parts, strict=True))
        return codes, confidences

    def _predict(self, spaces: Spaces) -> tuple[Ints, Floats]:
        def confidence(answers: Answers, rule: str) -> Floats:
            calibrated: Confidence | None = getattr(self.calibration, rule, None)
            return answers.confidence if calibrated is None else calibrated.of(answers.evidence)

        answers = self.head_answers(spaces)
        codes, confidences = answers.codes, confidence(answers, "of_head")
        is_small = np.bincount(self.gallery.codes) < _FEW_ROWS
        if (is_small := is_small & np.isin(self.gallery.classes, self.added_classes or [])).any():
            nearest, _ = self.nearest_answers(spaces.embeddings)
            wins = is_small[nearest.codes]
            codes = np.where(wins, nearest.codes, codes)
            confidences = np.where(wins, confidence(nearest, "of_nearest"), confidences)
        return codes, confidences

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
