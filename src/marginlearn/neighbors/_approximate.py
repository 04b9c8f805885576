"""Approximate search with FAISS's inverted file, probing as many cells as the recall needs.

An inverted file is built in seconds where a graph (HNSW) takes many minutes, and only its cells
need be stored. FAISS only proposes neighbours: their distances are measured in float64.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil, isqrt
from typing import Any

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import Workers, openmp_threads, row_blocks, start_workers
from marginlearn.compute._tiles import Transform, scale_of
from marginlearn.neighbors._partition import Partition

_RECALL = 0.95
_SAMPLE = 500
_TRAINING_ROWS = 50  # for each cell
# Probing a larger share of the cells is slower than exact search, which takes whole products.
_MOST_PROBED = 0.2
_BLOCK_VALUES = 2**22
_USUAL_K = 10


def partition_of(points: Floats) -> Partition:
    """Place the cells, and tune for the usual number of neighbours."""
    with start_workers(None) as workers:
        search = ApproximateSearch(points, workers)
        search.tune(points[:0], _USUAL_K, workers)
    return search.partition


class ApproximateSearch:
    """An approximate index over points, on FAISS's inverted file.

    It is tuned by the first search, and again by one that needs more neighbours.
    """

    def __init__(self, points: Floats, workers: Workers, stored: Partition | None = None) -> None:
        # Rows that have placed the cells are found too easily, so those to tune on place none.
        order = np.random.default_rng(0).permutation(len(points))
        self._points, self._spare = points, order[:_SAMPLE]
        self.partition = own = stored or _place_cells(points, order[_SAMPLE:], workers)
        self._transform = Transform(own.centre, own.scale, None)
        cells: Any = faiss.index_factory(points.shape[1], f"IVF{len(own.centroids)},Flat")
        cells.quantizer.add(own.centroids)
        cells.is_trained = True
        self._cells = cells
        self._exact: NeighborSearch | None = None
        self._was_tuned_here, self._lock = False, threading.Lock()

    @property
    def recall(self) -> float:
        return self.partition.recall

    def tune(self, queries: Floats, k: int, workers: Workers) -> None:
        """Choose how many cells to probe, by the recall on a sample of the queries.

        If the queries are too few, it uses stored rows.
        """
        is_own = len(queries) < _SAMPLE
        if k <= self.partition.k and (is_own or self._was_tuned_here):
            return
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
                self._exact, recall = None, float(recalls.mean())
                break
            n_probes = ceil(1.2 * n_probes)
        else:
            self._exact, n_probes, recall = exact, 0, 1.0
        self.partition = replace(self.partition, k=k, n_probes=n_probes, recall=recall)
        self._was_tuned_here = True

    def nearest(self, queries: Floats, k: int, workers: Workers) -> Neighbors:
        if n_probes := self.partition.n_probes:
            return self._probe(queries, k, n_probes, workers)
        exact = self._exact = self._exact or NeighborSearch(self._points, workers)
        return exact.nearest(queries, k, workers)

    def _fill(self, workers: Workers) -> None:
        with self._lock, _faiss_threads(workers):
            for block in _blocks(self._points) if not self._cells.ntotal else []:
                placed = self._transform.apply(self._points[block], workers)
                add_preassigned(self._cells, placed, self.partition.cells[block].astype(np.int64))

    def _probe(self, queries: Floats, k: int, n_probes: int, workers: Workers) -> Neighbors:
        self._fill(workers)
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


def _place_cells(points: Floats, order: Ints, workers: Workers) -> Partition:
    n_cells, transform = isqrt(len(points)), Transform.fit(points, scale_of(points, workers))
    trained: Any = faiss.index_factory(points.shape[1], f"IVF{n_cells},Flat")
    cells = np.empty(len(points), np.int32)
    with _faiss_threads(workers):
        trained.train(transform.apply(points[order[: _TRAINING_ROWS * n_cells]], workers))
        for block in _blocks(points):
            cells[block] = trained.quantizer.assign(transform.apply(points[block], workers), 1)[
                :, 0
            ]
        centroids = trained.quantizer.reconstruct_n(0, n_cells)
    return Partition(transform.centre, transform.scale, centroids, cells, 0, 0, 1.0)


def _blocks(points: Floats) -> list[slice]:
    return row_blocks(len(points), 1 + _BLOCK_VALUES // points.shape[1])


@contextmanager
def _faiss_threads(workers: Workers) -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(openmp_threads(workers.n_threads))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
