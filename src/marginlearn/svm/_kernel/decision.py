"""Decision values and winners, from the kernel values of queries with all the support vectors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._panels import SEGMENT, lay_out, read_only
from marginlearn.compute._products import Items, count_rows, take_rows
from marginlearn.compute._simd import padded
from marginlearn.compute._threads import even_blocks, start_workers
from marginlearn.svm._kernel.problems import Problems, class_pairs
from marginlearn.svm._kernel.sums import (
    add_sums,
    class_scores,
    write_pair_values,
    write_sure_winners,
)

_TILE_VECTORS = 1024
# Mostly zero rows gain from long blocks of queries, which narrow tiles make room for.
_TILE_MOSTLY_ZERO_VECTORS = 320
# A block of queries has about this many kernel values at a time, which stay in the cache.
_BLOCK_VALUES = 2**17
# Less work than this, in multiplications, does not pay for screening, or for a second thread.
_WORTH_SCREENING = 2e6
_WORTH_A_THREAD = 6e6

Answer: TypeAlias = Callable[["Predictor", Items, Floats], Any]  # of queries, given the intercepts


class Predictor:
    """Support vectors and their coefficients, in LIBSVM's layout, made ready for queries.

    Values are positive for the first class of a pair. Regression counts as one class, with one
    row of coefficients.
    """

    def __init__(self, kernel: Kernel, vectors: Items, n_support: Ints, coefficients: Floats):
        self._kernel, self._vectors, self._coefficients = kernel, vectors, coefficients
        self._starts, self.n_classes = np.array([0, *n_support.tolist()]).cumsum(), len(n_support)
        self.n_values = max(1, self.n_classes * (self.n_classes - 1) // 2)
        # One value can be summed tile by tile. An inverted index is long, so there is only one.
        is_tiled = self.n_values == 1 and (vectors.is_dense or not vectors.has_coordinates)
        tile = _TILE_MOSTLY_ZERO_VECTORS if vectors.is_mostly_zero else _TILE_VECTORS
        self._parts = even_blocks(len(vectors), tile if is_tiled else len(vectors))
        self._layouts: dict[Any, tuple[list[Items], Floats]] = {}
        depth = vectors.data.shape[1] if vectors.is_dense else 100
        self._row_work = (len(vectors) + 10) * (vectors.product_cost + 30) + 100 * self.n_classes
        width = max(64, depth, self._parts[0].stop if self._parts else 0)
        # Each block reads all the vectors, so wide ones need more rows to outweigh that.
        fewest = min(192, 24 + depth, 2**22 // width)
        self._block_rows = max(6, min(max(fewest, _BLOCK_VALUES // width), 2**22 // self.n_values))

    @classmethod
    def of(cls, kernel: Kernel, items: Items, problems: Problems) -> Self:
        """Build the predictor for class pairs that have been solved on these items."""
        kept, n_support, coefficients = support_of(problems.coefficients, problems.starts)
        return cls(kernel, items[problems.rows[kept]], n_support, coefficients)

    def apply(self, answer: Answer, queries: Items, intercepts: Floats, n_jobs: int | None) -> Any:
        """Join the answers for blocks of items."""
        return self.in_blocks(
            lambda rows: answer(self, queries[rows], intercepts), np.arange(len(queries)), n_jobs
        )

    def values(self, queries: Items, intercepts: Floats) -> Floats:
        """Return decision values of shape (n_queries, n_values)."""
        if self.n_values == 1:
            return self._sums(queries)[0, :, None] + intercepts
        return self._pair_values(self._kernel_values(queries), intercepts)

    def winners(self, queries: Items, intercepts: Floats, break_ties: bool) -> Ints:
        """Return the classes with the most votes."""
        if self.n_values == 1:
            return _most_votes(self.values(queries, intercepts), 2, break_ties)
        values = self._kernel_values(queries)
        relative = np.full(len(values), (values.shape[1] + 16) * 2.0**-52)
        found = self._sure_winners(values, intercepts, relative, 0.0)
        if found.min() < 0:
            pairs = self._pair_values(values[found < 0], intercepts)
            found[found < 0] = _most_votes(pairs, self.n_classes, break_ties)
        return found

    def screens(self, n_rows: int) -> bool:
        """Return whether `screen` would save time on this many rows."""
        return n_rows >= 8 and n_rows * self._row_work > _WORTH_SCREENING and self._suits_float32

    def in_blocks(self, answer: Callable[[Any], Any], X: Any, n_jobs: int | None) -> Any:
        """Join the answers for blocks of rows."""
        n_rows, most = count_rows(X), self._block_rows
        if n_rows * self._row_work > _WORTH_A_THREAD:
            most = min(most, -(-n_rows // 2))
        if n_rows <= most:
            return answer(X)
        # An even number of them, for the commonest numbers of threads.
        blocks = even_blocks(n_rows, -(-n_rows // (2 * -(-n_rows // (2 * most)))))
        with start_workers(n_jobs) as workers:
            return np.concatenate(workers.map(lambda rows: answer(take_rows(X, rows)), blocks))

    def screen(self, queries: Items, intercepts: Floats) -> Ints:
        """Return the winners that float32 is sure of, and -1 for the others.

        A sum of terms errs by at most 2⁻²⁴ of their sizes for each addition that a term goes
        through. In the RBF kernel's exponent, that is a relative error in its value.
        """
        depth = queries.data.shape[1]
        in_product = min(depth, SEGMENT) + depth // SEGMENT
        in_sum = (_TILE_VECTORS if self.n_values == 1 else np.diff(self._starts).max()) / 16 + 16
        reach = np.square(np.sqrt(queries.norms) + self._radius)
        exponent = self._kernel.gamma * (in_product / 2 + 8) * 2.0**-24 * reach
        # For a remote query the bound is void, and float32 may not even hold it.
        near, found = np.flatnonzero(exponent < 0.1), np.full(len(queries), -1)
        single = (queries if len(near) == len(queries) else queries[near]).astype(np.float32)
        relative, vanished = 1.2 * (exponent[near] + in_sum * 2.0**-24), 1e-20 * self._total_size
        if self.n_values == 1:
            sums, sizes = self._sums(single)
            sums += intercepts
            found[near] = np.where(np.abs(sums) > relative * sizes + vanished, sums < 0, -1)
        else:
            found[near] = self._sure_winners(
                self._kernel_values(single), intercepts, relative, vanished
            )
        return found

    @cached_property
    def _suits_float32(self) -> bool:
        if not (self._kernel.name == "rbf" and self._vectors.is_dense and len(self._vectors) > 32):
            return False
        return 1e-15 < self._total_size < 1e15 and self._kernel.suits_float32(self._radius**2)

    @cached_property
    def _radius(self) -> float:
        return float(np.sqrt(self._vectors.norms.max()))

    @cached_property
    def _total_size(self) -> float:
        """A bound on the sum of the absolute coefficients of any class pair."""
        highest, lowest = self._coefficients.max(axis=0), self._coefficients.min(axis=0)
        return float(np.maximum(highest, -lowest).sum())

    def _sums(self, queries: Items) -> Floats:
        """Return the single decision value without its intercept, and the sizes of its terms."""
        (tiles, weights), sums = self._layout(queries), np.zeros((2, len(queries)))
        for part, tile in zip(self._parts, tiles, strict=True):
            add_sums(sums, self._kernel.block(queries, tile), weights, part.start)
        return sums

    def _kernel_values(self, queries: Items) -> Floats:
        tiles = self._layout(queries)[0]
        return self._kernel.block(queries, tiles[0]) if tiles else np.empty((len(queries), 0))

    def _sure_winners(
        self, values: Floats, intercepts: Floats, relative: Floats, absolute: float
    ) -> Ints:
        found, weights = np.empty(len(values), np.int64), self._layouts[values.dtype][1]
        write_sure_winners(found, values, (weights, self._starts, intercepts), (relative, absolute))
        return found

    def _pair_values(self, values: Floats, intercepts: Floats) -> Floats:
        found, k = np.empty((len(values), self.n_values)), self.n_classes
        room = np.empty((min(6, len(values)), k, padded(k - 1, np.float64)))
        write_pair_values(found, values, (self._panels, self._starts, intercepts), room)
        return found

    @cached_property
    def _panels(self) -> Floats:
        return lay_out(np.asarray(self._coefficients, np.float64))

    def _layout(self, queries: Items) -> tuple[list[Items], Floats]:
        """Return the tiles and coefficients in the queries' precision, building them once."""
        dtype = queries.norms.dtype
        if dtype not in self._layouts:
            tiles = [self._vectors[part].astype(dtype).as_columns() for part in self._parts]
            self._layouts[dtype] = tiles, read_only(self._coefficients.astype(dtype, copy=False))
        return self._layouts[dtype]


class LinearPredictor(Predictor):
    """A predictor for the linear kernel, which holds each class pair's ``w``.

    It needs no support vectors.
    """

    def __init__(self, weights: Items, n_classes: int) -> None:
        super().__init__(Kernel(), weights, np.zeros(n_classes, int), np.empty((0, 0)))
        self._columns = weights.as_columns()

    def values(self, queries: Items, intercepts: Floats) -> Floats:
        values = queries.times(self._columns)
        values += intercepts
        return values

    def winners(self, queries: Items, intercepts: Floats, break_ties: bool) -> Ints:
        return _most_votes(self.values(queries, intercepts), self.n_classes, break_ties)


def _most_votes(values: Floats, n_classes: int, break_ties: bool) -> Ints:
    if n_classes == 2:
        return (values[:, 0] < 0 if break_ties else values[:, 0] <= 0).astype(np.int64)
    return class_scores(values, n_classes, break_ties).argmax(axis=1)


def support_of(coefficients: Floats, starts: Ints) -> tuple[Ints, Ints, Floats]:
    """Return the columns that are not all zero, each class's count, and their coefficients."""
    kept = np.flatnonzero(coefficients.any(axis=0))
    edges, is_all = kept.searchsorted(starts), len(kept) == coefficients.shape[1]
    return kept, edges[1:] - edges[:-1], coefficients if is_all else coefficients.take(kept, axis=1)


def linear_weights(coefficients: Floats, n_support: Ints, vectors: Any) -> Any:
    """Return each pair's ``w = Σ βᵢxᵢ``, as sparse or dense as the support vectors."""
    n_classes = len(coefficients) + 1
    if n_classes == 2:
        return (
            sparse.csr_array(coefficients) if sparse.issparse(vectors) else coefficients
        ) @ vectors
    pairs, pair_of = class_pairs(n_classes), np.zeros((n_classes, n_classes), np.intp)
    pair_of[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    opponents = (pair_of + pair_of.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)
    rows = np.repeat(opponents, n_support, axis=0).ravel()
    ends, shape = np.arange(0, len(rows) + 1, n_classes - 1), (len(pairs), vectors.shape[0])
    return sparse.csc_array((coefficients.T.ravel(), rows, ends), shape) @ vectors
