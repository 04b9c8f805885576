"""The four fitted stages: items → encoder → metric → gallery → head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.compute._threads import row_blocks
from marginlearn.data._encoder import TableEncoder
from marginlearn.data._schema import Examples
from marginlearn.evaluation import retrieval_scores
from marginlearn.model._methods import DEFAULT_HEAD, HEADS, METRICS, Recipe, flat_settings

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
        head = fit_head(recipe, apply(metric, vectors), codes)
        return cls(encoder, metric, gallery, head)

    def embed(self, items: pd.DataFrame) -> Floats:
        return apply(self.metric, self.encoder.transform(items))

    def predict(self, items: pd.DataFrame) -> tuple[Ints, Floats]:
        """Each item's class, as a position in ``gallery.classes``, and the head's confidence."""
        answer = next(each.answer for each in HEADS.values() if each.estimator is type(self.head))
        size = max(64, 2**23 // max(self.encoder.width, len(self.gallery.classes) ** 2 // 2))
        parts = [
            answer(self.head, self.embed(items.iloc[block]))
            for block in row_blocks(len(items), size)
        ]
        codes, confidences = map(np.concatenate, zip(*parts, strict=True))
        return codes, confidences

    def compare(self, test: Examples) -> dict[str, Any]:
        """Score this pipeline beside the unlearned one: a vote in the encoder's own space."""
        gallery, vectors = self.gallery, self.encoder.transform(test.items)
        truth = pd.Index(gallery.classes).get_indexer(test.labels)

        def ranking(metric: Any) -> dict[str, float]:
            queries, references = apply(metric, vectors), apply(metric, gallery.vectors)
            scores = retrieval_scores(queries, truth, references, gallery.codes, recall_at=())
            return {name: scores[name] for name in ["precision_at_1", "map_at_r"]}

        voters = HEADS[DEFAULT_HEAD].build({**flat_settings(self.head), "metric": "euclidean"})
        votes = voters.fit(gallery.vectors, gallery.codes).predict(vectors)
        answers, unlearned = self.head.predict(apply(self.metric, vectors)), ranking(None)
        learned = unlearned if self.metric is None else ranking(self.metric)
        return {
            "n": len(test),
            "model": {"accuracy": float(np.mean(answers == truth)), **learned},
            "baseline": {"accuracy": float(np.mean(votes == truth)), **unlearned},
        }


def build_metric(recipe: Recipe, width: int) -> Any:
    """A part of the rows may lack some categories, and so be narrower than was asked for."""
    dimensions = recipe.settings["n_components"]
    fitting = {"n_components": dimensions and min(dimensions, width)}
    return METRICS[recipe.metric].build({**recipe.settings, **fitting})


def fit_head(recipe: Recipe, vectors: Floats, codes: Ints) -> Any:
    method = HEADS[recipe.head]
    # A head that learns a map of its own does not repeat what the metric has done.
    done = {"n_components", "n_passes"} & {*METRICS[recipe.metric].setting_names}
    head = method.build({name: recipe.settings[name] for name in recipe.settings.keys() - done})
    if method.adapt is not None:
        method.adapt(head, recipe.settings, vectors)
    return head.fit(vectors, codes)


def apply(metric: Any, vectors: Floats) -> Floats:
    return vectors if metric is None else np.asarray(metric.transform(vectors))
