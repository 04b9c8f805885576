"""Gather what the report shows from a scored model."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import counted
from marginlearn.distances._vectors import distances_between
from marginlearn.model._gallery import Gallery
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._rehearsal import draw_partners
from marginlearn.model._scoring import Assessment
from marginlearn.model._spaces import Spaces, apply
from marginlearn.model._training import Fitted
from marginlearn.model._wording import (
    SCORE_NAMES,
    choice_in_words,
    headline,
    judgement,
    noun_of_scores,
)
from marginlearn.neighbors import Index
from marginlearn.report import _findings as shown

_MAPPED, _MAPPED_CLASSES = 400, 10
_QUERIES, _NEIGHBORS = 5, 3
_LISTED, _WEIGHTS, _DESCRIBED = 10, 20, 5
_CHECKED_ROWS, _VOTERS = 20_000, 7
_PAIRED_ROWS, _PARTNERS = 2000, 5


def findings(fitted: Fitted, assessment: Assessment, scored_on: str) -> shown.Findings:
    scores, intervals, pipeline = assessment.scores, assessment.intervals(), assessment.pipeline
    finder = _Finder(fitted, assessment, np.random.default_rng(fitted.seed))
    has_classes = assessment.predictions is not None
    return shown.Findings(
        method=fitted.method,
        is_learned=pipeline.metric is not None,
        headline=headline(intervals, fitted.method),
        scored=counted(scores["n"], f"{scored_on} {noun_of_scores(scores)}"),
        scores=[
            shown.Score(
                SCORE_NAMES[key],
                scores["model"][key],
                scores["baseline"][key],
                interval,
                judgement(interval),
            )
            for key, interval in intervals.items()
        ],
        choice=choice_in_words(fitted),
        items=finder.items,
        sample=finder.sample_of_classes() if has_classes else finder.sample_of_pairs(),
        queries=finder.queries(),
        spacings=finder.spacings(),
        confusions=finder.confusions() if has_classes else None,
        suspects=finder.suspects() if has_classes else None,
        weights=finder.weights(),
        curve=_curve(pipeline),
    )


@dataclass
class _Finder:
    """Each method lists the items that it speaks of in ``items``."""

    fitted: Fitted
    assessment: Assessment
    random: np.random.Generator
    items: list[shown.Item] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.pipeline, self.exam = self.assessment.pipeline, self.assessment.exam
        self.stored, self.scored = self.pipeline.gallery, self.exam.items
        self.spaces = self.pipeline.spaces_of(self.scored.vectors)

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
            f"{counted(len(rows), 'item')} of the scored pairs. Lines join those judged alike."
        )
        return self._sample(rows, places.reshape(-1, 2)[: len(drawn[0])], caption)

    def queries(self) -> list[shown.Query]:
        """Items of pairs are looked for among each other, since only those have been judged."""
        if self.exam.judgements is None:
            rows = self.random.permutation(len(self.scored))[:_QUERIES]
            among, spaces, judged = self.stored, self.pipeline.spaces, {}
        else:
            pairs, similar = self._pairs()
            rows = self.random.permutation(np.unique(pairs[similar, 0]))[:_QUERIES]
            among, spaces = self.scored, self.spaces
            judged = dict(zip(map(frozenset, pairs.tolist()), similar.tolist(), strict=True))
        if not len(rows):
            return []

        def neighbors(row: int, distances: Floats, found: Ints) -> list[shown.Neighbor]:
            listed = []
            for distance, other in zip(distances.tolist(), found.tolist(), strict=True):
                if among is self.stored:
                    is_right = _label(among, other) == _label(self.scored, row)
                    listed.append(shown.Neighbor(self._item(among, other), distance, is_right))
                elif other != row:
                    verdict = judged.get(frozenset([row, other]))
                    listed.append(shown.Neighbor(self._item(among, other), distance, verdict))
            return listed[:_NEIGHBORS]

        sides = [
            [
                *map(
                    neighbors,
                    rows.tolist(),
                    *Index._over(apply(None, stored)).search(asked[rows], _NEIGHBORS + 1),
                )
            ]
            for stored, asked in zip(spaces, self.spaces, strict=True)
        ]
        return [*map(shown.Query, (self._item(self.scored, row) for row in rows), *sides)]

    def spacings(self) -> tuple[shown.Spacings, shown.Spacings]:
        (pairs, similar), spaces = self._pairs(), self.spaces
        if similar.all() or not similar.any():  # No two scored rows are of a class, or all are.
            both = self.scored.joined(self.stored)
            pairs, similar = self._drawn_pairs(both.codes)
            spaces = Spaces(*map(np.vstack, zip(self.spaces, self.pipeline.spaces, strict=True)))
        calibration = self.pipeline.calibration
        before = calibration.baseline_threshold if calibration else None
        after = calibration.same_threshold() if calibration and calibration.can_verify else None
        first, second = (distances_between(points, pairs) for points in spaces)
        return (
            shown.Spacings(first[similar], first[~similar], before),
            shown.Spacings(second[similar], second[~similar], after),
        )

    def confusions(self) -> list[shown.Confusion]:
        answers = self.stored.classes[self.assessment.predictions]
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
        """Rows with none of their class among their neighbours, of which most are of one other.

        Stored rows are judged in both spaces, because the metric may have learned their labels.
        """
        stored = self.stored
        found: dict[tuple[str, int], tuple[tuple[int, float], Gallery, int]] = {}
        sizes = pd.Series(np.bincount(stored.codes), stored.classes)
        k = int(np.clip(sizes.median() - 1, 1, _VOTERS))
        cases = [(stored, "stored", self.pipeline.spaces.embeddings, self.pipeline.index)]
        if self.pipeline.metric is not None and len(stored) < 5 * stored.vectors.shape[1]:
            cases.append((stored, "stored", stored.vectors, Index().add(stored.vectors)))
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

    def weights(self) -> list[shown.Weight]:
        """By swapping one feature between rows, which serves for any metric, linear or not."""
        spans, metric = self.pipeline.encoder.spans(), self.pipeline.metric
        if len(spans) < 2 or self.fitted.schema.array_width not in (None, *range(_WEIGHTS + 1)):
            return []
        count = int(np.clip(50_000 // len(spans), 20, 1000))
        rows = apply(None, self.stored.vectors[self.random.permutation(len(self.stored))[:count]])
        embedded, moves = apply(metric, rows), []
        for span in spans.values():
            swapped = rows.copy()
            swapped[:, span] = np.roll(rows[:, span], 1, axis=0)
            moves.append(
                [
                    np.square(swapped - rows).sum(),
                    np.square(apply(metric, swapped) - embedded).sum(),
                ]
            )
        shares = np.divide(moves, np.maximum(np.sum(moves, axis=0), 1e-300)).tolist()
        weights = [shown.Weight(name, *share) for name, share in zip(spans, shares, strict=True)]
        return sorted(weights, key=lambda weight: -weight.after)[:_WEIGHTS]

    def _pairs(self) -> tuple[Ints, Bools]:
        judged = self.exam.judgements
        return self._drawn_pairs(self.scored.codes) if judged is None else judged.as_pairs()

    def _drawn_pairs(self, codes: Ints) -> tuple[Ints, Bools]:
        """Of a scored row, and any other of those that ``codes`` describes."""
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
        previews = {kind: each[row] for kind, each in (gallery.previews or {}).items()}
        text = previews.get("text") or ("" if previews else self._described(gallery.vectors[row]))
        item = shown.Item(
            str(gallery.ids[row]), _label(gallery, row), text, previews.get("image", "")
        )
        self.items.append(item)
        return len(self.items) - 1

    def _described(self, vector: Floats) -> str:
        """A table's first few numbers and categories, read back from their vector."""
        schema, encoder = self.fitted.schema, self.pipeline.encoder
        table, spans, cells = encoder.table, encoder.spans(), []
        for name in [*schema.features][:_DESCRIBED] if schema.array_width is None else []:
            values, place = vector[spans[name]], spans[name].start
            if schema.features[name] == "number":
                value = table.means[place] + values[0] / (table.scales[place] or np.inf)
                cells.append(f"{name} {np.round(value, 9) + 0:.6g}")
            elif schema.features[name] == "category" and values.any():
                cells.append(f"{name} {table.categories[name][values.argmax()]}")
        return ", ".join(cells) + (", …" if cells and len(cells) < len(schema.features) else "")


def _label(gallery: Gallery, row: int) -> str:
    return str(gallery.classes[gallery.codes[row]]) if len(gallery.classes) else ""


def _curve(pipeline: Pipeline) -> shown.Curve | None:
    metric = getattr(pipeline.metric, "learner_", pipeline.metric)
    if (history := getattr(metric, "history_", None)) is not None:
        curve = shown.Curve(history["step"], history["loss"])
    else:
        losses = getattr(metric, "_losses", np.empty(0))
        curve = shown.Curve(np.arange(len(losses), dtype=float), losses)
    return curve if np.isfinite(curve.losses).sum() > 1 else None
