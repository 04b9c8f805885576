"""Decision values and votes, from one tiled kernel product against all the support vectors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._panels import lay_out
from marginlearn.compute._products import Items, count_rows, take_rows
from marginlearn.compute._simd import padded
from marginlearn.compute._threads import Workers, even_blocks
from marginlearn.svm._kernel.problems import class_pairs
from marginlearn.svm._kernel.sums import (
    add_class_sums,
    add_sums,
    class_scores,
    write_pair_values,
    write_sure_winners,
)

_TILE_VECTORS = 1024
_TILE_QUERIES = 192
_ROUNDING = 2.0**-24
# Less work than this, in multiplications, does not pay for screening, or for a second thread.
_WORTH_SCREENING = 2e6
_WORTH_A_THREAD = 6e6


class Decider:
    """Support vectors and their coefficients, in LIBSVM's layout, made ready for queries.

    Values are positive for the first class of a pair. Regression counts as one class, with one
    row of coefficients.
    """

    def __init__(self, kernel: Kernel, vectors: Items, n_support: Ints, coefficients: Floats):
        self._kernel, self._vectors, self._coefficients = kernel, vectors, coefficients
        self._starts = np.array([0, *n_support.tolist()]).cumsum()
        self.n_classes, self.n_vectors = len(n_support), len(vectors)
        self._is_single = self.n_classes <= 2
        # An inverted index has a part for each column, so there is only one.
        is_sparse = vectors.has_coordinates and not vectors.is_dense
        self._parts = even_blocks(len(vectors), len(vectors) if is_sparse else _TILE_VECTORS)
        self.n_values = max(1, self.n_classes * (self.n_classes - 1) // 2)
        depth = vectors.data.shape[1] if vectors.is_dense else 100
        self._row_work = (len(vectors) + 10) * (depth + 30 + self.n_classes) + 50 * self.n_values
        # With few vectors, a block needs more rows to outweigh the calls that it makes.
        widest = max(64, depth, self.n_classes**2, self._parts[0].stop if self._parts else 0)
        self._block_rows = max(6, min(max(_TILE_QUERIES, 2**18 // widest), 2**21 // widest))
        self._layouts: dict[Any, tuple[list[Items], Floats]] = {}

    def values(self, queries: Items, intercepts: Floats) -> Floats:
        """Decision values of shape (n_queries, n_pairs)."""
        sums = self._sums(queries)
        if self._is_single:
            return sums[:, 0, :1] + intercepts
        values = np.empty((len(queries), len(intercepts)))
        write_pair_values(values, sums, intercepts)
        return values

    def first_values(self, queries: Items, intercepts: Floats) -> Floats:
        return self.values(queries, intercepts)[:, 0]

    def winners(self, queries: Items, intercepts: Floats, break_ties: bool) -> Ints:
        """The classes with the most votes. Float64 is used only where float32 leaves doubt."""
        if (
            len(queries) < 8
            or len(queries) * self._row_work < _WORTH_SCREENING
            or not self._screens
        ):
            return self._count(queries, intercepts, break_ties)
        found = self._screen(queries, intercepts)
        if len(doubtful := np.flatnonzero(found < 0)):
            found[doubtful] = self._count(queries[doubtful], intercepts, break_ties)
        return found

    def in_blocks(self, answer: Callable[[Any], Any], X: Any, workers: Workers) -> Any:
        """Join the answers for blocks of rows, each small enough to hold all its sums."""
        n_rows, most = count_rows(X), self._block_rows
        if n_rows * self._row_work > _WORTH_A_THREAD:
            most = min(most, -(-n_rows // 2))
        if n_rows <= most:
            return answer(X)
        return np.concatenate(
            workers.map(lambda rows: answer(take_rows(X, rows)), even_blocks(n_rows, most))
        )

    def _count(self, queries: Items, intercepts: Floats, break_ties: bool) -> Ints:
        values = self.values(queries, intercepts)
        if self._is_single:
            return (values[:, 0] < 0 if break_ties else values[:, 0] <= 0).astype(np.int64)
        return class_scores(values, self.n_classes, break_ties).argmax(axis=1)

    @cached_property
    def _sizes(self) -> Floats:
        """They bound the terms of any pair's sum."""
        return np.maximum(self._coefficients.max(axis=0), -self._coefficients.min(axis=0))

    @cached_property
    def _screens(self) -> bool:
        kernel, vectors = self._kernel, self._vectors
        is_gaussian = kernel.name == "rbf" and vectors.is_dense
        is_in_range = is_gaussian and 1e-15 < self._sizes.sum() < 1e15
        return bool(is_in_range and kernel.suits_float32(vectors.norms.max()))

    def _screen(self, queries: Items, intercepts: Floats) -> Ints:
        """The winners that float32 is sure of, and -1 for the others.

        A product of d terms errs by at most d·2⁻²⁴ of their sizes. In the RBF kernel's exponent
        that is a relative error in its value, and each addition on the way to a sum adds its own.
        """
        slope = self._kernel.gamma * (self._vectors.data.shape[1] / 2 + 8) * _ROUNDING
        exponent = slope * np.square(np.sqrt(queries.norms) + np.sqrt(self._vectors.norms.max()))
        # For a remote query the bound is void, and float32 may not even hold it.
        near, found = np.flatnonzero(exponent < 0.1), np.full(len(queries), -1)
        sums = self._sums((queries if len(near) == len(queries) else queries[near]).astype("f4"))
        in_turn = _TILE_VECTORS // 16 if self._is_single else np.diff(self._starts).max()
        n_additions = min(in_turn, _TILE_VECTORS) + len(self._parts) + 16
        relative = 1.2 * (exponent[near] + n_additions * _ROUNDING)
        vanished = 1e-20 * float(self._sizes.sum())
        if self._is_single:
            values, doubts = sums[:, 0, 0] + intercepts, relative * sums[:, 0, 1] + vanished
            found[near] = np.where(np.abs(values) > doubts, values < 0, -1)
        else:
            sure, tally = np.empty(len(near), np.int64), np.empty((2, self.n_classes), np.int64)
            write_sure_winners(sure, sums, intercepts, (relative, vanished), tally)
            found[near] = sure
        return found

    def _sums(self, queries: Items) -> Floats:
        dtype = queries.norms.dtype
        tiles, weights = self._layouts.get(dtype) or self._lay_out(dtype)
        shape = (1, 2) if self._is_single else (self.n_classes, padded(self.n_classes, dtype))
        sums = np.zeros((len(queries), *shape), dtype)
        add = add_sums if self._is_single else add_class_sums
        for part, tile in zip(self._parts, tiles, strict=True):
            add(sums, self._kernel.block(queries, tile), part.start, self._starts, weights)
        return sums

    def _lay_out(self, dtype: DTypeLike) -> tuple[list[Items], Floats]:
        """Two threads may do this at once, which costs only time."""
        tiles = [self._vectors[part].astype(dtype).as_columns() for part in self._parts]
        weights = np.concatenate([self._coefficients, self._sizes[None]], dtype=dtype)
        self._layouts[dtype] = layout = tiles, weights if self._is_single else lay_out(weights)
        return layout


class LinearDecider(Decider):
    """Each pair's ``w`` stands in for the support vectors."""

    def __init__(self, weights: Items, n_classes: int) -> None:
        super().__init__(Kernel(), weights, np.zeros(n_classes, int), np.empty((0, 0)))
        self._columns = weights.as_columns()

    def values(self, queries: Items, intercepts: Floats) -> Floats:
        values = queries.times(self._columns)
        values += intercepts
        return values


def linear_weights(coefficients: Floats, n_support: Ints, vectors: Any) -> Any:
    """Each pair's ``w = Σ βᵢxᵢ``, as sparse or dense as the support vectors."""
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
