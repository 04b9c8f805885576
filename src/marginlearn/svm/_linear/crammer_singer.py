"""Crammer and Singer's multiclass SVM, by dual coordinate descent on one row at a time::

    primal:  ½ Σ‖w_c‖² + Σ Cᵢ max_c ([c ≠ yᵢ] + w_cᵀxᵢ − w_yᵢᵀxᵢ)
    dual:    Σ β_i,yᵢ − ½ Σ‖Σ β_ic xᵢ‖²,   with Σ_c β_ic = 0, β_i,yᵢ ≤ Cᵢ, and other β_ic ≤ 0

The *room* that a row's ``β`` leave below their bounds is a point of a simplex of size ``Cᵢ``.
Rounds, shrinking and momentum are as in ``coordinates``, with classes shrunk as well as rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import Workers
from marginlearn.svm._linear.compiling import loop, subroutine
from marginlearn.svm._linear.coordinates import PLAIN_SWEEPS, shuffle
from marginlearn.svm._linear.problem import Solution
from marginlearn.svm._linear.rows import Rows, add_row, add_rows, as_matrix, dot, fetch_row
from marginlearn.svm._linear.scores import linear_scores
from marginlearn.svm._linear.solver import Solver

# A class leaves when its slope is too low by this share of the last sweep's worst violation.
_SHRINKING = 0.5
_ROUNDING = 1e-12  # a gap that rounding may never let it get below
_REDUCTION = 0.03  # of the gap, that a round aims for
# A round ends after this many passes' worth of products, or nanoseconds, for Ctrl-C to be heard.
_ROUND_PASSES, _ROUND_TIME = 30, 1e8


class _Dual(NamedTuple):
    codes: Ints
    costs: Floats
    beta: Floats
    classes: Ints  # Row i's active classes are the first ``counts[i]``.
    counts: Ints
    scratch: Floats  # a number for each active class of the row in hand


def minimise(
    solver: Solver,
    codes: Ints,
    costs: Floats,
    solution: Solution,
    workers: Workers,
    tick: Callable[[], None],
) -> None:
    """Improve ``solution``, which has a row of ``w`` and a column of ``beta`` for each class."""
    X, w, beta, most_gap = solver.X, solution.w, solution.beta, solver.tol / 10
    for code in np.flatnonzero(beta.any(axis=0)):
        add_rows(X, beta[:, code].copy(), w[code])
    classes, counts = np.empty(beta.shape, np.int32), np.empty(len(beta), np.int64)
    dual, matrix = _Dual(codes, costs, beta, classes, counts, np.empty(len(w))), as_matrix(X)
    most_products = max(beta.size, min(_ROUND_PASSES * beta.size, int(_ROUND_TIME / X.row_time)))
    last_worst = np.inf
    while True:
        tick()
        weights = w[:, :-1] if X.is_dense else np.asfortranarray(w[:, :-1])
        scores, _ = linear_scores(matrix, weights, X.constant * w[:, -1], workers)
        loss, gap = _select(dual, scores, last_worst)
        primal = float(np.vdot(w, w)) / 2 + loss
        solution.duality_gap = gap / primal
        solution.converged = gap <= primal * max(most_gap, _ROUNDING)
        if solution.converged or solution.n_steps >= solver.max_iter:
            return
        solution.n_steps += 1
        goal = max(_REDUCTION * min(gap, primal), primal * most_gap / 2)
        seed, active = solver.seed + solution.n_steps * most_products, np.flatnonzero(counts > 1)
        # The scores have been used, so their memory can hold the last sweep's ``beta``.
        last_worst = _sweep(X, solver.norms, dual, w, scores, active, goal, most_products, seed)


@loop
def _select(dual: _Dual, scores: Floats, last_worst: float) -> tuple[float, float]:
    """List each row's active classes. Return the loss, and primal − dual."""
    codes, costs, _, classes, counts, slopes = dual
    total_loss = total_gap = 0.0
    for i in range(len(codes)):
        for code in range(len(slopes)):
            classes[i, code], slopes[code] = code, scores[i, code] + (code != codes[i])
        counts[i] = len(slopes)
        highest, _, gap = _shrink(dual, i, last_worst)
        total_loss += costs[i] * (highest - scores[i, codes[i]])
        total_gap += gap
    return total_loss, total_gap


@loop
def _sweep(
    X: Rows,
    norms: Floats,
    dual: _Dual,
    w: Floats,
    previous: Floats,
    active: Ints,
    goal: float,
    most_products: int,
    seed: int,
) -> float:
    """Sweep until the active rows' gap is ``goal``, and return the last sweep's worst violation."""
    codes, _, beta, classes, counts, scratch = dual
    n_active, n_products, n_sweeps, run, last_worst = len(active), 0, 0, 1, np.inf
    while n_active and n_products < most_products:
        momentum = (run - 1) / (run + 2)
        for position in range(n_active if n_sweeps >= PLAIN_SWEEPS else 0):
            i = active[position]
            for a in range(counts[i]):
                code = classes[i, a]
                scratch[a] = momentum * (previous[i, code] - beta[i, code]) if run > 1 else 0.0
                previous[i, code] = beta[i, code]
            if run > 1:
                _move(X, dual, i, 1.0, w)
        shuffle(active, n_active, seed + n_products)
        n_kept, total_gap, worst, agreement = 0, 0.0, 0.0, 0.0
        for position in range(n_active):
            i = active[position]
            fetch_row(X, np.uint64(active[(position + 1) % n_active]))
            for a in range(counts[i]):
                scratch[a] = dot(X, i, w[classes[i, a]]) + (classes[i, a] != codes[i])
            n_products += counts[i]
            _, violation, gap = _shrink(dual, i, last_worst)
            active[n_kept] = i
            n_kept, total_gap = n_kept + (counts[i] > 1), total_gap + gap
            worst = violation if violation > worst else worst
            if violation > 0:
                _move(X, dual, i, 1 / (norms[i] + 1e-100), w)
                for a in range(counts[i] if run > 1 else 0):
                    lead = beta[i, classes[i, a]] - previous[i, classes[i, a]]
                    agreement += scratch[a] * lead * norms[i]
        n_active, n_sweeps, last_worst = n_kept, n_sweeps + 1, worst
        run = run + 1 if agreement >= 0 and n_sweeps > PLAIN_SWEEPS else 1
        if total_gap <= goal:
            break
    return last_worst


@subroutine
def _room(dual: _Dual, i: int, code: int) -> float:
    return (dual.costs[i] if code == dual.codes[i] else 0.0) - dual.beta[i, code]


@subroutine
def _shrink(dual: _Dual, i: int, last_worst: float) -> tuple[float, float, float]:
    """Drop the classes that have no room and a slope, in ``scratch``, over ``last_worst`` too low.

    Return the highest slope, the row's violation of optimality, and its term of the gap.
    """
    classes, slopes = dual.classes, dual.scratch
    highest, lowest, gap, n_kept = -np.inf, np.inf, 0.0, 0
    for a in range(dual.counts[i]):
        highest = slopes[a] if slopes[a] > highest else highest
        if slopes[a] < lowest and _room(dual, i, classes[i, a]) > 0:
            lowest = slopes[a]
    for a in range(dual.counts[i]):
        gap += _room(dual, i, classes[i, a]) * (highest - slopes[a])
        is_kept = slopes[a] >= lowest - _SHRINKING * last_worst
        classes[i, n_kept], slopes[n_kept] = classes[i, a], slopes[a] - highest
        n_kept += is_kept
    dual.counts[i] = n_kept
    return highest, highest - lowest, gap


@subroutine
def _move(X: Rows, dual: _Dual, i: int, length: float, w: Floats) -> None:
    """Add ``length · scratch`` to row i's rooms, and project them back by Michelot's method.

    ``scratch`` is left with the changes in ``beta``.
    """
    rooms, count, cost = dual.scratch, dual.counts[i], dual.costs[i]
    for a in range(count):
        rooms[a] = _room(dual, i, dual.classes[i, a]) + length * rooms[a]
    level, n_before = -np.inf, count + 1
    while True:
        total, n_above = 0.0, 0
        for a in range(count):
            if rooms[a] > level:
                total, n_above = total + rooms[a], n_above + 1
        if n_above >= n_before:
            break
        level, n_before = (total - cost) / n_above, n_above
    for a in range(count):
        code = dual.classes[i, a]
        room = rooms[a] - level if rooms[a] > level else 0.0
        new = (cost if code == dual.codes[i] else 0.0) - room
        rooms[a], dual.beta[i, code] = new - dual.beta[i, code], new
        if rooms[a] != 0:
            add_row(X, i, rooms[a], w[code])
