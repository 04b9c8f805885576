"""The four fitted stages: items → encoder → metric → gallery → head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.data._encoder import TableEncoder
from marginlearn.data._schema import Examples
from marginlearn.evaluation import retrieval_scores
from marginlearn.model._methods import DEFAULT_HEAD, HEADS, METRICS, Recipe

FitEncoder: TypeAlias = Callable[[pd.DataFrame], TableEncoder]


@dataclass(frozen=True)
class Gallery:
    """The training items as the encoder gave them, so that the baseline can be scored too."""

    vectors: Floats
    ids: Labels
    classes: Labels  # sorted text
    codes: Ints  # each item's position in ``classes``


@dataclass(frozen=True)
class Pipeline:
    """It is part of the model file."""

    encoder: TableEncoder
    metric: Any  # None for the unlearned distance
    gallery: Gallery
    head: Any  # predicts positions in ``gallery.classes``

    @classmethod
    def fit(cls, recipe: Recipe, fit_encoder: FitEncoder, examples: Examples) -> Self:
        encoder = fit_encoder(examples.items)
        vectors = encoder.transform(examples.items)
        metric = build_metric(recipe, encoder.width)
        if metric is not None:
            metric.fit(vectors, examples.labels)
        codes, classes = pd.factorize(examples.labels, sort=True)
        gallery = Gallery(vectors, examples.ids, np.asarray(classes, dtype=object), codes)
        head = HEADS[recipe.head].build(recipe.settings).fit(apply(metric, vectors), codes)
        return cls(encoder, metric, gallery, head)

    def embed(self, items: pd.DataFrame) -> Floats:
        return apply(self.metric, self.encoder.transform(items))

    def predict(self, items: pd.DataFrame) -> tuple[Ints, Floats]:
        """Each item's class, as a position in ``gallery.classes``, and the head's confidence."""
        size = 1 + 2**23 // max(self.encoder.width, len(self.gallery.classes))
        codes, confidences = [], []
        for start in range(0, len(items), size):
            shares = self.head.predict_proba(self.embed(items.iloc[start : start + size]))
            codes.append(shares.argmax(axis=1))
            confidences.append(shares.max(axis=1))
        return np.concatenate(codes), np.concatenate(confidences)

    def compare(self, test: Examples) -> dict[str, Any]:
        """Score this pipeline beside the unlearned one: a vote in the encoder's own space."""
        model = self._scores(test)
        voters = HEADS[DEFAULT_HEAD].build(self.head.get_params())
        if self.metric is None and type(voters) is type(self.head):
            return {"n": len(test), "model": model, "baseline": dict(model)}
        voters.fit(self.gallery.vectors, self.gallery.codes)
        baseline = Pipeline(self.encoder, None, self.gallery, voters)
        return {"n": len(test), "model": model, "baseline": baseline._scores(test)}

    def _scores(self, test: Examples) -> dict[str, float]:
        gallery, embedded = self.gallery, self.embed(test.items)
        truth = pd.Index(gallery.classes).get_indexer(test.labels)
        references = apply(self.metric, gallery.vectors)
        ranking = retrieval_scores(embedded, truth, references, gallery.codes, recall_at=())
        return {
            "accuracy": float(np.mean(self.head.predict(embedded) == truth)),
            "precision_at_1": ranking["precision_at_1"],
            "map_at_r": ranking["map_at_r"],
        }


def build_metric(recipe: Recipe, width: int) -> Any:
    """A part of the rows may lack some categories, and so be narrower than was asked for."""
    dimensions = recipe.settings["n_components"]
    fitting = {"n_components": dimensions and min(dimensions, width)}
    return METRICS[recipe.metric].build({**recipe.settings, **fitting})


def apply(metric: Any, vectors: Floats) -> Floats:
    return vectors if metric is None else np.asarray(metric.transform(vectors))
