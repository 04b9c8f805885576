"""LMNN as a semi-definite program: convex in ``M``, on the triplets of a working set.

A map that is best for a working set gathered around it is best for all the hinges.
"""

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats
from marginlearn.compute._progress import Advance
from marginlearn.mahalanobis._convex import Program, solve
from marginlearn.mahalanobis._differences import Differences
from marginlearn.mahalanobis._lbfgs import Solution
from marginlearn.mahalanobis._lmnn.impostors import scan_impostors
from marginlearn.mahalanobis._lmnn.objective import MARGIN, Problem, WorkingSet

_SLACK = 1.25
_PATIENCE = 3
# Classes that are well apart can reach an objective of zero, which no relative gap certifies.
_LEAST_OBJECTIVE = 1e-2


def solve_convex(
    problem: Problem,
    start: Solution,
    max_iter: int,
    tol: float,
    random: np.random.RandomState,
    advance: Advance,
) -> Solution:
    """Return the best map that a full scan has seen, which is never worse than ``start``."""
    uniforms, slack, n_steps, converged = random.uniform(size=len(problem.points)), _SLACK, 0, False
    best = scan_impostors(problem, start.L, problem.anchors, slack, uniforms)
    idle_rounds = 0
    while not converged and n_steps < max_iter:
        L, program = best.L, _program(problem, best.working_set, best.L)
        M = L * L if L.ndim == 1 else L.T @ L
        found = solve(program, M, max_iter - n_steps, tol, advance, _LEAST_OBJECTIVE)
        n_steps, slack = n_steps + found.n_steps, slack * _SLACK
        scan = scan_impostors(problem, found.L, problem.anchors, slack, uniforms)
        at_start = program.regulariser(M) + program.costs @ np.maximum(program.excesses(M), 0)
        promised, gained = float(at_start) - found.objective, best.objective - scan.objective
        negligible = tol * max(best.objective, _LEAST_OBJECTIVE)
        # A sampled working set promises gains that are not there. Then idle rounds mark the end.
        idle_rounds = idle_rounds + 1 if gained <= negligible else 0
        converged = found.converged and (promised <= negligible or idle_rounds >= _PATIENCE)
        best = scan if gained > 0 else scan_impostors(problem, L, problem.anchors, slack, uniforms)
    return Solution(best.L, best.objective, start.n_steps + n_steps, converged)


def _program(problem: Problem, working_set: WorkingSet, L: Floats) -> Program:
    """Build the convex program for a working set.

    The pairs are the targets and then the impostors. Each triplet joins one of each.
    """
    targets, (anchors, ends, impostors, multiplicities) = problem.targets, working_set
    owners, is_target = np.repeat(anchors, np.diff(ends, prepend=0)), targets >= 0
    pulls = np.column_stack([np.nonzero(is_target)[0], targets[is_target]])
    pairs = np.concatenate([pulls, np.column_stack([owners, impostors])])
    far, slots = np.nonzero(is_target[owners])
    near = (is_target.cumsum().reshape(targets.shape) - 1)[owners[far], slots]
    columns = np.column_stack([near, len(pulls) + far]).ravel()
    signs = np.tile([1.0, -1.0], len(far)), columns, np.arange(0, len(columns) + 1, 2)
    weights = np.full(len(pulls), 1 - problem.push_weight)
    slope = Differences(problem.points, pulls).scatter(weights, L.ndim == 1)
    return Program(
        differences=Differences(problem.points, pairs),
        signs=sparse.csr_array(signs, shape=(len(far), len(pairs))),
        offsets=np.full(len(far), MARGIN),
        costs=problem.push_weight * multiplicities[far].astype(np.float64),
        curvature=np.zeros_like(slope),
        centre=np.zeros_like(slope),
        slope=slope,
    )
