"""Approximate search with FAISS's inverted file, probing as many cells as the recall needs.

An inverted file is built in seconds where a graph (HNSW) takes many minutes, which matters because
nothing of it is stored. FAISS only proposes neighbours: their distances are measured in float64.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil, isqrt
from typing import Any

import faiss
import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.compute._tiles import Transform, scale_of

_RECALL = 0.95
_SAMPLE = 500
_TRAINING_ROWS = 50  # for each cell
# Probing a larger share of the cells is slower than exact search, which takes whole products.
_MOST_PROBED = 0.2
_BLOCK_VALUES = 2**22


class ApproximateSearch:
    """An approximate index over points, on FAISS's inverted file.

    It is tuned by the first search, and again by one that needs more neighbours.
    """

    def __init__(self, points: Floats, workers: Workers) -> None:
        n_cells, width = isqrt(len(points)), points.shape[1]
        self._points, self._transform = points, Transform.fit(points, scale_of(points, workers))
        # Rows that have placed the cells are found too easily, so those to tune on place none.
        order = np.random.default_rng(0).permutation(len(points))
        self._spare, training = order[:_SAMPLE], order[_SAMPLE:][: _TRAINING_ROWS * n_cells]
        self._cells: Any = faiss.index_factory(width, f"IVF{n_cells},Flat")
        with _faiss_threads(workers):
            self._cells.train(self._transform.apply(points[training], workers))
            for block in row_blocks(len(points), 1 + _BLOCK_VALUES // width):
                self._cells.add(self._transform.apply(points[block], workers))
        self._exact: NeighborSearch | None = None
        self._tuned_k, self._n_probes, self.recall = 0, n_cells, 1.0

    def tune(self, queries: Floats, k: int, workers: Workers) -> None:
        """Choose how many cells to probe, by the recall on a sample of the queries.

        If the queries are too few, it uses stored rows.
        """
        if k <= self._tuned_k:
            return
        is_own = len(queries) < _SAMPLE
        steps = np.linspace(0, len(queries) - 1, _SAMPLE).astype(int)
        sample = self._points[self._spare] if is_own else queries[steps]
        exact = self._exact or NeighborSearch(self._points, workers)
        depth = min(k + is_own, len(self._points))  # A stored row finds itself first.
        # By distance, so that either of two equally near rows counts.
        farthest = exact.nearest(sample, depth, workers).distances[:, -1:] * (1 + 1e-9)
        n_probes = 1
        while n_probes <= _MOST_PROBED * self._cells.nlist:
            found = self._probe(sample, depth, n_probes, workers).distances[:, int(is_own) :]
            recalls = (found <= farthest).mean(axis=1)
            # Three standard errors to spare, so that other queries reach it too.
            if recalls.mean() - 3 * recalls.std() / np.sqrt(_SAMPLE) >= _RECALL:
                self._exact, self._n_probes, self.recall = None, n_probes, float(recalls.mean())
                break
            n_probes = ceil(1.2 * n_probes)
        else:
            self._exact, self.recall = exact, 1.0
        self._tuned_k = k

    def nearest(self, queries: Floats, k: int, workers: Workers) -> Neighbors:
        if (exact := self._exact) is not None:
            return exact.nearest(queries, k, workers)
        return self._probe(queries, k, self._n_probes, workers)

    def _probe(self, queries: Floats, k: int, n_probes: int, workers: Workers) -> Neighbors:
        rows = self._proposals(self._transform.apply(queries, workers), k, n_probes, workers)
        distances, scale = np.empty(rows.shape), self._transform.scale

        def measure(block: slice) -> None:
            differences = (self._points[rows[block]] - queries[block, None]) * scale
            distances[block] = np.sqrt(np.einsum("ijk,ijk->ij", differences, differences)) / scale

        workers.map(measure, row_blocks(len(rows), 1 + 2**18 // (k * queries.shape[1])))
        order = np.arange(len(rows))[:, None], np.lexsort([rows, distances])
        return Neighbors(distances[order], rows[order])

    def _proposals(self, transformed: Floats, k: int, n_probes: int, workers: Workers) -> Ints:
        settings = faiss.SearchParametersIVF()
        settings.nprobe = n_probes
        with _faiss_threads(workers):
            _, rows = self._cells.search(transformed, k, params=settings)
        if (is_short := rows[:, -1] < 0).any() and n_probes < self._cells.nlist:
            # Their cells hold fewer than k rows.
            rows[is_short] = self._proposals(transformed[is_short], k, 2 * n_probes, workers)
        return rows


@contextmanager
def _faiss_threads(workers: Workers) -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(workers.n_threads)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
