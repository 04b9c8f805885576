"""Decision values and votes, from one tiled kernel product against all the support vectors."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items, count_rows, take_rows
from marginlearn.compute._threads import Workers, even_blocks, row_blocks
from marginlearn.svm._kernel.duels import Machine

_TILE_VECTORS = 320
_TILE_QUERIES = 512
_ROUNDING = 2.0**-24

_Tile: TypeAlias = tuple[int, Items, Floats]  # a class, some of its vectors, and their weights


class Decider:
    """A machine with its support vectors laid out in tiles, each of one class."""

    def __init__(self, kernel: Kernel, machine: Machine, vectors: Items) -> None:
        self._kernel, self._machine, self._vectors = kernel, machine, vectors
        self._tiles = self._lay_out(vectors, machine.coefficients)

    def duels(self, queries: Items) -> Floats:
        """Decision values of shape (n_queries, n_duels)."""
        return _duels(self._sums(self._tiles, queries), self._machine.intercepts)

    def screened(self, winners: Callable[[Floats], Ints]) -> Callable[[Items], Ints]:
        """Return ``winners(duels(queries))`` as a function that skips float64 where it can.

        A class that wins all its duels by more than float32 can err wins under any tie rule. A
        product of d terms errs by at most d·2⁻²⁴ of their sizes. In the RBF kernel's exponent that
        is a relative error in its value, and the sum over a tile adds its own.
        """
        kernel, coefficients = self._kernel, self._machine.coefficients
        largest, sizes = self._vectors.norms.max(initial=0), np.abs(coefficients).max(axis=0)
        if not (
            kernel.name == "rbf" and kernel.suits_float32(largest) and 1e-15 < sizes.sum() < 1e15
        ):
            return lambda queries: winners(self.duels(queries))
        # One more row of weights bounds the size of the terms in any duel's sum.
        weights = np.vstack([coefficients, sizes], dtype=np.float32)
        tiles = self._lay_out(self._vectors.astype(np.float32), weights)
        slope = kernel.gamma * (self._vectors.data.shape[1] / 2 + 8) * _ROUNDING
        vanished = 1e-20 * sizes.sum()

        def answer(queries: Items) -> Ints:
            exponent = slope * np.square(np.sqrt(queries.norms) + np.sqrt(largest))
            # For a remote query the bound is void, and float32 may not even hold it.
            near, found = np.flatnonzero(exponent < 0.1), np.full(len(queries), -1)
            single = (queries if len(near) == len(queries) else queries[near]).astype(np.float32)
            relative = 1.2 * (exponent[near] + (_TILE_VECTORS + 16) * _ROUNDING)
            found[near] = _sure_winners(
                self._sums(tiles, single), self._machine.intercepts, relative, vanished
            )
            if len(doubtful := np.flatnonzero(found < 0)):
                found[doubtful] = winners(self.duels(queries[doubtful]))
            return found

        return answer

    def _lay_out(self, vectors: Items, weights: Floats) -> list[_Tile]:
        tiles, start = [], 0
        for label, count in enumerate(self._machine.n_support.tolist()):
            for part in even_blocks(count, _TILE_VECTORS):
                own = slice(start + part.start, start + part.stop)
                tiles.append((label, vectors[own].as_columns(), weights[:, own]))
            start += count
        return tiles

    def _sums(self, tiles: list[_Tile], queries: Items) -> Floats:
        """``sums[c, r, q]``: class c's vectors, weighed by row r, for query q."""
        n_classes = len(self._machine.n_support)
        sums = np.zeros((n_classes, n_classes, len(queries)))
        for label, vectors, weights in tiles:
            sums[label, : len(weights)] += weights @ self._kernel.block(queries, vectors).T
        return sums


def in_blocks(answer: Callable[[Any], Any], X: Any, n_classes: int, workers: Workers) -> Any:
    """Join the answers for blocks of rows, small enough to hold all their duels."""
    blocks = row_blocks(count_rows(X), int(np.clip(2**21 // n_classes**2, 1, _TILE_QUERIES)))
    return np.concatenate(workers.map(lambda rows: answer(take_rows(X, rows)), blocks))


def linear_weights(machine: Machine, vectors: Any) -> Any:
    """Each duel's ``w = Σ βᵢxᵢ``, as sparse or dense as the support vectors."""
    n_classes = len(machine.n_support)
    duel_of = np.zeros((n_classes, n_classes), np.intp)
    duel_of[np.triu_indices(n_classes, 1)] = np.arange(len(machine.intercepts))
    opponents = (duel_of + duel_of.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)
    duels = np.repeat(opponents, machine.n_support, axis=0).ravel()
    ends = np.arange(0, len(duels) + 1, n_classes - 1)
    shape = len(machine.intercepts), len(machine.support)
    return sparse.csc_array((machine.coefficients.T.ravel(), duels, ends), shape) @ vectors


@compiled
def _duels(sums: Floats, intercepts: Floats) -> Floats:
    values, duel = np.empty((sums.shape[2], len(intercepts))), 0
    for first in range(len(sums)):
        for second in range(first + 1, len(sums)):
            for query in range(len(values)):
                both = sums[first, second - 1, query] + sums[second, first, query]
                values[query, duel] = both + intercepts[duel]
            duel += 1
    return values


@compiled
def _sure_winners(sums: Floats, intercepts: Floats, relative: Floats, absolute: float) -> Ints:
    n_classes, n_queries, duel = len(sums), sums.shape[2], 0
    wins = np.zeros((n_classes, n_queries), np.int64)
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for query in range(n_queries):
                value = (
                    sums[first, second - 1, query] + sums[second, first, query] + intercepts[duel]
                )
                doubt = absolute + relative[query] * (
                    sums[first, -1, query] + sums[second, -1, query]
                )
                wins[first, query] += value > doubt
                wins[second, query] += value < -doubt
            duel += 1
    winners = np.full(n_queries, -1)
    for label in range(n_classes):
        for query in range(n_queries):
            if wins[label, query] == n_classes - 1:
                winners[query] = label
    return winners


@compiled
def class_scores(duels: Floats, n_classes: int, break_ties: bool) -> Floats:
    """Each class's votes. A share of a vote, from the sum of its decision values, breaks ties."""
    scores, sums = np.zeros((len(duels), n_classes)), np.empty(n_classes)
    for query in range(len(duels)):
        sums[:], duel = 0, 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                value = duels[query, duel]
                # At exactly zero, scikit-learn's two rules favour different classes.
                first_wins = value >= 0 if break_ties else value > 0
                scores[query, first if first_wins else second] += 1
                sums[first] += value
                sums[second] -= value
                duel += 1
        if break_ties:
            for label in range(n_classes):
                scores[query, label] += sums[label] / (3 * (abs(sums[label]) + 1))
    return scores
