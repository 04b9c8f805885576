"""Gather what the report shows from a scored model."""

import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import counted
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation._sampling import draw_partners
from marginlearn.model._spaces import Spaces, apply, dense
from marginlearn.model.calibration.intervals import USUAL_COVERAGE
from marginlearn.model.methods.heads import NUMBERS
from marginlearn.model.reporting import sentences
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.model.supervision.protocol import Evaluation
from marginlearn.neighbors import Index
from marginlearn.report import _findings as shown

_MAPPED, _MAPPED_CLASSES = 400, 10
_QUERIES, _NEIGHBORS = 5, 3
_LISTED, _WEIGHTS, _DESCRIBED = 10, 20, 5
_CHECKED_ROWS, _VOTERS = 20_000, 7
_PAIRED_ROWS, _PARTNERS = 2000, 5
_PLOTTED = 1500


def findings(fitted: FittedModel, evaluation: Evaluation, result: Result) -> shown.Findings:
    finder = _Finder(fitted, evaluation, np.random.default_rng(fitted.seed))
    pipeline, is_predicted = evaluation.pipeline, evaluation.predictions is not None
    has_numbers = is_predicted and pipeline.predicts == NUMBERS
    has_classes = is_predicted and not has_numbers
    sample = finder.sample_of_classes if has_classes else finder.sample_of_pairs
    return shown.Findings(
        method=sentences.method_in_words(fitted),
        is_learned=pipeline.metric is not None,
        headline=sentences.headline(fitted, result),
        scored=sentences.scored(result),
        scores=[vars(gain) for gain in sentences.gains(result)],
        cautions=sentences.cautions(fitted, result),
        choice=sentences.choice(fitted),
        items=finder.items,
        sample=None if has_numbers else sample(),
        queries=finder.queries(),
        distances=None if has_numbers else finder.distances(),
        confusions=finder.confusions() if has_classes else None,
        suspects=finder.suspects() if has_classes else None,
        weights=finder.weights(of_predictions=has_numbers),
        regression=finder.regression() if has_numbers else None,
        curve=_curve(pipeline),
    )


@dataclass
class _Finder:
    """Finds each part of the page, and lists the items that it speaks of in ``items``."""

    fitted: FittedModel
    evaluation: Evaluation
    random: np.random.Generator
    items: list[shown.Item] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.pipeline, self.scored = self.evaluation.pipeline, self.evaluation.items
        self.stored, self.pairs = (
            self.pipeline.gallery,
            self.evaluation.supervision.labelled_pairs(),
        )
        self.spaces = Spaces.of(self.pipeline.metric, dense(self.scored.vectors))

    def sample_of_classes(self) -> shown.Sample:
        classes = self.random.permutation(len(self.scored.classes))[:_MAPPED_CLASSES]
        rows = self.random.permutation(np.flatnonzero(np.isin(self.scored.codes, classes)))
        caption = f"{counted(len(rows[:_MAPPED]), 'scored row')}"
        if len(classes) < len(self.scored.classes):
            caption += (
                f", of {len(classes)} classes drawn at random from {len(self.scored.classes):,}"
            )
        return self._sample(rows[:_MAPPED], np.empty((0, 2), np.intp), f"{caption}.")

    def sample_of_pairs(self) -> shown.Sample:
        pairs, similar = self._pairs()
        drawn = [
            self.random.permutation(pairs[kind])[: _MAPPED // 4] for kind in (similar, ~similar)
        ]
        rows, places = np.unique(np.vstack(drawn), return_inverse=True)
        caption = (
            f"{counted(len(rows), 'item')} of the scored pairs. Lines join those labelled alike."
        )
        return self._sample(rows, places.reshape(-1, 2)[: len(drawn[0])], caption)

    def queries(self) -> list[shown.Query]:
        """Search for a few items. Those of pairs are looked for among each other."""
        if self.pairs is None:
            rows = self.random.permutation(len(self.scored))[:_QUERIES]
            among, spaces, known = self.stored, self.pipeline.spaces, {}
        else:
            pairs, similar = self._pairs()
            rows = self.random.permutation(np.unique(pairs[similar, 0]))[:_QUERIES]
            among, spaces = self.scored, self.spaces
            known = dict(zip(map(frozenset, pairs.tolist()), similar.tolist(), strict=True))
        if not len(rows):
            return []

        def neighbors(row: int, distances: Floats, found: Ints) -> list[shown.Neighbor]:
            listed = []
            for distance, other in zip(distances.tolist(), found.tolist(), strict=True):
                if among is self.stored:
                    is_alike = _label(among, other) == _label(self.scored, row)
                    is_right = is_alike if among.numbers is None else None
                    listed.append(shown.Neighbor(self._item(among, other), distance, is_right))
                elif other != row:
                    is_same = known.get(frozenset([row, other]))
                    listed.append(shown.Neighbor(self._item(among, other), distance, is_same))
            return listed[:_NEIGHBORS]

        sides = [
            [
                *map(
                    neighbors,
                    rows.tolist(),
                    *Index._over(apply(None, stored)).search(queries[rows], _NEIGHBORS + 1),
                )
            ]
            for stored, queries in zip(spaces, self.spaces, strict=True)
        ]
        return [*map(shown.Query, (self._item(self.scored, row) for row in rows), *sides)]

    def distances(self) -> tuple[shown.PairDistances, shown.PairDistances]:
        (pairs, similar), spaces = self._pairs(), self.spaces
        if similar.all() or not similar.any():  # No two scored rows are of a class, or all are.
            both = self.scored.joined(self.stored)
            pairs, similar = self._drawn_pairs(both.codes)
            spaces = Spaces(*map(np.vstack, zip(self.spaces, self.pipeline.spaces, strict=True)))
        calibration = self.pipeline.calibration
        before = calibration.baseline_threshold if calibration else None
        after = calibration.threshold if calibration else None
        first, second = (distances_between(points, pairs) for points in spaces)
        return (
            shown.PairDistances(first[similar], first[~similar], before),
            shown.PairDistances(second[similar], second[~similar], after),
        )

    def confusions(self) -> list[shown.Confusion]:
        answers = self.stored.classes[self.evaluation.predictions]
        frame = pd.DataFrame({"truth": self.scored.labels, "prediction": answers})
        sizes, wrong = frame["truth"].value_counts(), frame[frame["truth"] != frame["prediction"]]
        groups = sorted(
            wrong.groupby(["truth", "prediction"]).groups.items(), key=lambda g: -len(g[1])
        )
        return [
            shown.Confusion(
                truth, answer, len(rows), sizes[truth], self._item(self.scored, rows[0])
            )
            for (truth, answer), rows in groups[:_LISTED]
        ]

    def suspects(self) -> list[shown.Suspect]:
        """Find rows with none of their class among their neighbours, and mostly one other class.

        Stored rows are checked in both spaces, because the metric may have learned their labels.
        """
        stored = self.stored
        found: dict[tuple[str, int], tuple[tuple[int, float], Gallery, int]] = {}
        sizes = pd.Series(np.bincount(stored.codes), stored.classes)
        k = int(np.clip(sizes.median() - 1, 1, _VOTERS))
        cases = [(stored, "stored", self.pipeline.spaces.embeddings, self.pipeline.index)]
        if self.pipeline.metric is not None and len(stored) < 5 * stored.vectors.shape[1]:
            vectors = dense(stored.vectors)
            cases.append((stored, "stored", vectors, Index().add(vectors)))
        cases.append((self.scored, "scored", self.spaces.embeddings, self.pipeline.index))
        for gallery, source, points, index in cases:
            rows = self.random.permutation(len(gallery))[:_CHECKED_ROWS]
            own = pd.Index(stored.classes).get_indexer(np.asarray(gallery.labels)[rows])
            distances, near = index.search(points[rows], k + 1)
            others = np.argsort((near == rows[:, None]) & (gallery is stored), 1, kind="stable")[
                :, :k
            ]
            distances, near = (np.take_along_axis(each, others, 1) for each in (distances, near))
            voters = stored.codes[near]
            support = (voters[:, :, None] == voters[:, None]).sum(axis=2)
            is_suspect = (voters != own[:, None]).all(axis=1) & (support.max(axis=1) > 0.7 * k)
            closeness = distances[:, 0] / (np.median(distances[:, 0]) or 1)
            for place in np.flatnonzero(is_suspect & (own >= 0) & (sizes.to_numpy()[own] > 1)):
                voter = support[place].argmax()
                rank = -int(support[place, voter]), float(closeness[place])
                found.setdefault((source, rows[place]), (rank, gallery, near[place, voter]))
        return [
            shown.Suspect(
                self._item(gallery, row), f"{source} row", -rank[0], k, self._item(stored, witness)
            )
            for (source, row), (rank, gallery, witness) in sorted(
                found.items(), key=lambda f: f[1][0]
            )[: 2 * _LISTED]
        ]

    def regression(self) -> shown.Regression:
        predictor, truth, found = (
            self.pipeline.predictor,
            self.scored.targets,
            self.evaluation.predictions,
        )
        intervals = predictor.intervals if predictor else None
        assert intervals is not None
        with warnings.catch_warnings(action="ignore"):  # The page then shows no intervals.
            margins = intervals.reach(USUAL_COVERAGE) * intervals.spread(found)
        errors, rows = abs(truth - found), self.random.permutation(len(truth))[:_PLOTTED]
        worst = np.argsort(-errors, kind="stable")[:_LISTED]
        return shown.Regression(
            truth[rows],
            found[rows],
            margins[rows] if np.isfinite(margins).all() else None,
            USUAL_COVERAGE,
            float(np.mean(errors <= margins)),
            [(self._item(self.scored, row), sentences.in_units(found[row])) for row in worst],
        )

    def weights(self, of_predictions: bool) -> list[shown.Weight]:
        """Weigh each feature by swapping it between rows, which serves for any metric or head."""
        spans, metric = self.pipeline.encoder.spans(), self.pipeline.metric
        if len(spans) < 2 or self.fitted.schema.array_width not in (None, *range(_WEIGHTS + 1)):
            return []
        count = int(np.clip(50_000 // len(spans), 20, 1000))
        rows = apply(None, self.stored.vectors[self.random.permutation(len(self.stored))[:count]])
        mapped = self.pipeline.head_prediction if of_predictions else partial(apply, metric)
        embedded, moves = mapped(rows), []
        for span in spans.values():
            swapped = rows.copy()
            swapped[:, span] = np.roll(rows[:, span], 1, axis=0)
            moves.append(
                [
                    np.square(swapped - rows).sum(),
                    np.square(mapped(swapped) - embedded).sum(),
                ]
            )
        shares = np.divide(moves, np.maximum(np.sum(moves, axis=0), 1e-300)).tolist()
        weights = [shown.Weight(name, *share) for name, share in zip(spans, shares, strict=True)]
        return sorted(weights, key=lambda weight: -weight.after)[:_WEIGHTS]

    def _pairs(self) -> tuple[Ints, Bools]:
        return self.pairs or self._drawn_pairs(self.scored.codes)

    def _drawn_pairs(self, codes: Ints) -> tuple[Ints, Bools]:
        """Draw pairs of a scored row and any other of those that ``codes`` describes."""
        rows, pool = self.random.permutation(len(self.scored))[:_PAIRED_ROWS], np.arange(len(codes))
        partners = [
            draw_partners(rows, pool, codes, same, _PARTNERS, self.random) for same in (True, False)
        ]
        pairs = np.column_stack([np.tile(np.repeat(rows, _PARTNERS), 2), np.ravel(partners)])
        pairs = pairs[pairs[:, 1] >= 0]
        return pairs, np.equal(*codes[pairs.T])

    def _sample(self, rows: Ints, links: Ints, caption: str) -> shown.Sample:
        items = [self._item(self.scored, row) for row in rows]
        return shown.Sample(
            items, self.spaces.vectors[rows], self.spaces.embeddings[rows], links, caption
        )

    def _item(self, gallery: Gallery, row: int) -> int:
        previews = {kind: each[row] for kind, each in gallery.previews.items()}
        text = previews.get("text") or ("" if previews else self._described(gallery.vectors[row]))
        item = shown.Item(
            str(gallery.ids[row]), _label(gallery, row), text, previews.get("image", "")
        )
        self.items.append(item)
        return len(self.items) - 1

    def _described(self, vector: Floats) -> str:
        """Read a table's first few numbers and categories back from their vector."""
        schema, encoder = self.fitted.schema, self.pipeline.encoder
        spans, cells = encoder.spans(), []
        for name in [*schema.features][:_DESCRIBED] if schema.array_width is None else []:
            is_plain = schema.features[name] in ("number", "category")
            if is_plain and (value := encoder.table.describe(name, vector[spans[name]])):
                cells.append(f"{name} {value}")
        return ", ".join(cells) + (", …" if cells and len(cells) < len(schema.features) else "")


def _label(gallery: Gallery, row: int) -> str:
    if gallery.numbers is not None:
        return sentences.in_units(gallery.numbers[row])
    return str(gallery.classes[gallery.codes[row]]) if len(gallery.classes) else ""


def _curve(pipeline: Pipeline) -> shown.Curve | None:
    metric = getattr(pipeline.metric, "learner_", pipeline.metric)
    if (history := getattr(metric, "history_", None)) is not None:
        curve = shown.Curve(history["step"], history["loss"])
    else:
        losses = getattr(metric, "_losses", np.empty(0))
        curve = shown.Curve(np.arange(len(losses), dtype=float), losses)
    return curve if np.isfinite(curve.losses).sum() > 1 else None
