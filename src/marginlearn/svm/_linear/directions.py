"""Three ways to a Newton direction, ``(I + σ Σ Cᵢxᵢxᵢᵀ)⁻¹ g``, with the sum over some rows.

Those rows change little from step to step, so both exact ways update what they formed last.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.svm._linear import cholesky
from marginlearn.svm._linear.compiling import part, subroutine
from marginlearn.svm._linear.rows import Rows, add_row, dot, inner, mix

_LARGEST_FACTOR = 2500  # Two matrices of this side take 100 MB.


@subroutine
def time_by_features(X: Rows, n_changed: int) -> float:
    if X.size > _LARGEST_FACTOR:
        return np.inf
    return n_changed * X.outer_time + cholesky.factoring_time(X.size)


@subroutine
def time_by_rows(X: Rows, n_rows: int, n_new: int) -> float:
    if n_rows > _LARGEST_FACTOR or n_rows > 2 * X.size:
        return np.inf
    return n_rows * (2 + n_new / 2) * X.row_time + cholesky.factoring_time(n_rows)


@subroutine
def iteration_time(X: Rows, n_rows: int) -> float:
    """Return the time for one iteration of conjugate gradients."""
    return 2 * n_rows * X.row_time + 2.0 * X.size


@subroutine
def compare(rows: Ints, others: Ints, places: Ints) -> int:
    """Write the place of each row among ``others``, or −1, and count the −1s. Both are sorted."""
    place = n_missing = 0
    for a in range(len(rows)):
        while place < len(others) and others[place] < rows[a]:
            place += 1
        is_found = place < len(others) and others[place] == rows[a]
        places[a] = place if is_found else -1
        n_missing += not is_found
    return n_missing


@part
def add_missing(
    X: Rows, rows: Ints, others: Ints, costs: Floats, sign: float, scatter: Floats
) -> None:
    """Add ``sign · Cᵢxᵢxᵢᵀ`` to ``scatter`` for each of ``rows`` that is not among ``others``."""
    missing, count = np.zeros(len(rows), np.int64), np.int64(0)
    compare(rows, others, missing)
    for a in range(len(rows)):
        is_missing, missing[count] = missing[a] < 0, rows[a]
        count += is_missing
    cholesky.add_outer_products(X, missing[:count], costs, sign, scatter)


@part
def solve_by_features(scatter: Floats, stiffness: float, g: Floats) -> None:
    """Replace ``g`` with the direction, given ``scatter = Σ Cᵢxᵢxᵢᵀ``."""
    factor, ridges = cholesky.new_matrix(len(g)), np.zeros(len(g))
    for i in range(len(g)):
        g[i], ridges[i] = g[i] / stiffness, 1 / stiffness
        for j in range(i + 1):
            factor[i, j] = scatter[i, j]
    cholesky.factor(factor, ridges)
    cholesky.solve(factor, g)


@part
def updated_gram(X: Rows, rows: Ints, places: Ints, old: Floats) -> Floats:
    """Return the inner products of ``rows``, some of which have ``places`` in an older matrix."""
    gram, spread = cholesky.new_matrix(len(rows)), np.zeros(X.size)
    for a in range(len(rows)):
        if places[a] >= 0:
            for b in range(a + 1):
                if places[b] >= 0:
                    gram[a, b] = old[places[a], places[b]]
            continue
        add_row(X, rows[a], 1.0, spread)
        for b in range(len(rows)):
            if b <= a:
                gram[a, b] = dot(X, rows[b], spread)
            elif places[b] >= 0:
                gram[b, a] = dot(X, rows[b], spread)
        add_row(X, rows[a], -1.0, spread)
    return gram


@part
def solve_by_rows(
    X: Rows, rows: Ints, gram: Floats, costs: Floats, stiffness: float, g: Floats
) -> None:
    """Replace ``g`` with the direction, by Woodbury's identity."""
    factor = cholesky.new_matrix(len(rows))
    ridges, factors = np.zeros(len(rows)), np.zeros(len(rows))
    for a in range(len(rows)):
        ridges[a], factors[a] = 1 / (stiffness * costs[rows[a]]), dot(X, rows[a], g)
        for b in range(a + 1):
            factor[a, b] = gram[a, b]
    cholesky.factor(factor, ridges)
    cholesky.solve(factor, factors)
    for a in range(len(rows)):
        add_row(X, rows[a], -factors[a], g)


@part
def solve_roughly(
    X: Rows, rows: Ints, costs: Floats, stiffness: float, most_iterations: int, g: Floats
) -> int:
    """Replace ``g`` with a rough direction, by conjugate gradients, and count the iterations."""
    scales, residual = np.zeros(X.size), np.zeros(X.size)
    search, product = np.zeros(X.size), np.zeros(X.size)
    for i in rows:
        start, cost = np.uint64(X.starts[i]), costs[i]
        for entry in range(start, np.uint64(X.starts[i + 1])):
            column = entry - start if X.is_dense else np.uint64(X.columns[entry])
            scales[column] += cost * X.values[entry] * X.values[entry]
        scales[-1] += cost * X.constant * X.constant
    for j in range(X.size):
        # Mostly the identity: a full Jacobi scaling would scatter the many eigenvalues at 1.
        scales[j] = 1 / (1 + 0.01 * stiffness * scales[j])
        residual[j], g[j] = g[j], 0.0
    previous, goal = 1.0, 0.0
    for iteration in range(most_iterations):
        current = 0.0
        for j in range(X.size):
            current += scales[j] * residual[j] * residual[j]
        goal = goal if iteration else 0.01 * current
        if current <= goal:
            return iteration
        for j in range(X.size):
            search[j] = product[j] = scales[j] * residual[j] + current / previous * search[j]
        for i in rows:
            add_row(X, i, stiffness * costs[i] * dot(X, i, search), product)
        length, previous = current / inner(search, product), current
        mix(1.0, g, length, search)
        mix(1.0, residual, -length, product)
    return most_iterations
