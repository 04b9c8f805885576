"""What is stored of an approximate index, from which FAISS's is filled without a search."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints


@dataclass(frozen=True)
class Partition:
    """The cells of an inverted file, and how it was tuned. The fields are in the model file."""

    centre: Floats  # A point is placed by ``(point − centre) · scale``.
    scale: float
    centroids: Floats
    cells: Ints  # of each point
    k: int  # the most neighbours that ``n_probes`` was tuned for
    n_probes: int  # 0 if exact search is as quick
    recall: float

    def edited(self, kept: Ints, added: Floats) -> Self:
        """Keep these points, and put the added ones in their nearest cells."""
        products = (added - self.centre) * self.scale @ self.centroids.T
        cells = (np.square(self.centroids).sum(axis=1) - 2 * products).argmin(axis=1)
        return replace(self, cells=np.append(self.cells[kept], cells).astype(np.int32))

    def fits(self, n_points: int, width: int) -> bool:
        """Check a loaded partition, whose arrays FAISS will index without checks."""
        return (
            self.cells.shape == (n_points,)
            and self.centre.shape == self.centroids.shape[1:] == (width,)
            and 0 <= self.cells.min() <= self.cells.max() < len(self.centroids)
        )
