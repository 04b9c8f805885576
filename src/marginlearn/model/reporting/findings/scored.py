"""The scored items before and after learning: their map, and their neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.model._spaces import Spaces, apply, dense
from marginlearn.model.reporting.findings.catalog import Catalog
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.model.supervision.protocol import Evaluation
from marginlearn.neighbors import Index
from marginlearn.report import _findings as shown

MAPPED, COLOURS = 400, 10
QUERIES, NEIGHBORS = 5, 3
LISTED = 10


@dataclass(frozen=True)
class Scored:
    """What all the parts of a page are found from."""

    evaluation: Evaluation
    catalog: Catalog
    seed: int

    @property
    def pipeline(self) -> Pipeline:
        return self.evaluation.pipeline

    @property
    def items(self) -> Gallery:
        return self.evaluation.items

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces.of(self.pipeline.metric, dense(self.items.vectors))

    @property
    def sides(self) -> list[str]:
        """Name the spaces that differ."""
        is_learned = self.pipeline.metric is not None
        return ["Before learning", "After learning"] if is_learned else ["Unlearned distance"]

    def sample(
        self, rows: Ints, caption: str, groups: Sequence[str] = (), links: Ints | None = None
    ) -> shown.Sample:
        """Map these rows. Those of one group share a colour."""
        return shown.Sample(
            [self.catalog.add(self.items, row) for row in rows],
            {side: space[rows] for side, space in zip(self.sides, self.spaces, strict=False)},
            caption,
            [*groups],
            [] if links is None else links.tolist(),
        )

    def searches(
        self, matches: Callable[[int, int], bool | None], legend: str, rows: Ints | None = None
    ) -> shown.Searches | None:
        """Search the gallery for a few scored rows. Given ``rows`` are looked for among those.

        ``matches`` says whether a row and its neighbour belong together, if that is known.
        """
        is_inside = rows is not None
        among = self.items if is_inside else self.pipeline.gallery
        spaces = self.spaces if is_inside else self.pipeline.spaces
        drawn = self.random.permutation(np.arange(len(self.items)) if rows is None else rows)
        if not len(drawn := drawn[:QUERIES]):
            return None

        def neighbors(row: int, distances: Floats, found: Ints) -> list[shown.Neighbor]:
            others = [at for at, other in enumerate(found) if not is_inside or other != row]
            return [
                shown.Neighbor(
                    self.catalog.add(among, found[at]),
                    f"at {distances[at]:.3g}",
                    matches(row, int(found[at])),
                )
                for at in others[:NEIGHBORS]
            ]

        sides = []
        for _, stored, points in zip(self.sides, spaces, self.spaces, strict=False):
            found = Index._over(apply(None, stored)).search(points[drawn], NEIGHBORS + 1)
            sides.append([*map(neighbors, drawn.tolist(), *found)])
        queries = [
            shown.Query(self.catalog.add(self.items, row), lists)
            for row, *lists in zip(drawn, *sides, strict=True)
        ]
        caption = f"Drawn at random, with their nearest items. {legend}"
        return shown.Searches(caption, self.sides, queries)
