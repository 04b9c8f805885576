"""Slow, plain versions of what the package computes. They share no code with it."""

from collections import Counter

import cvxpy as cp
import numpy as np


def ranking(points, query, allowed=None):
    """Rows by distance and then by row, and every row's distance."""
    distances = np.sqrt(np.square(np.asarray(points, float) - np.asarray(query, float)).sum(axis=1))
    rows = np.argsort(distances, kind="stable")
    return (rows if allowed is None else rows[allowed[rows]]), distances


def vote(points, labels, query, k):
    voters = [labels[row] for row in ranking(points, query)[0][:k]]
    counts = Counter(voters)
    return next(label for label in voters if counts[label] == max(counts.values()))


def target_neighbors(X, y, k):
    targets = np.full((len(X), k), -1)
    for i in range(len(X)):
        found = ranking(X, X[i], (y == y[i]) & (np.arange(len(X)) != i))[0][:k]
        targets[i, : len(found)] = found
    return targets


def lmnn_triple_loop(L, X, y, targets, push_weight):
    """The objective, and its gradient in L."""
    loss, outer = 0.0, np.zeros((X.shape[1], X.shape[1]))
    for i in range(len(X)):
        for j in targets[i][targets[i] >= 0]:
            near = X[i] - X[j]
            loss += (1 - push_weight) * np.square(L @ near).sum()
            outer += (1 - push_weight) * np.outer(near, near)
            for other in np.flatnonzero(y != y[i]):
                far = X[i] - X[other]
                hinge = 1 + np.square(L @ near).sum() - np.square(L @ far).sum()
                if hinge > 0:
                    loss += push_weight * hinge
                    outer += push_weight * (np.outer(near, near) - np.outer(far, far))
    return loss, 2 * L @ outer


def lmnn_objective(L, X, y, targets, push_weight=0.5):
    """The same objective with its inner loops as array operations, for larger problems."""
    Z, loss = X @ L.T, 0.0
    for i in range(len(X)):
        D = np.square(Z - Z[i]).sum(axis=1)
        pulls = D[targets[i][targets[i] >= 0]]
        pushes = np.maximum(1 + pulls[:, None] - D[y != y[i]], 0)
        loss += (1 - push_weight) * pulls.sum() + push_weight * pushes.sum()
    return loss


def convex_metric(X, diagonal):
    """A CVXPY matrix in the cone, and the squared distances of pairs under it."""
    d = X.shape[1]
    M = cp.diag(cp.Variable(d, nonneg=True)) if diagonal else cp.Variable((d, d), PSD=True)

    def D(pairs):
        differences = X[pairs[:, 0]] - X[pairs[:, 1]]
        outers = np.einsum("ni,nj->nij", differences, differences).reshape(len(pairs), -1)
        return outers @ cp.vec(M, order="C")

    return M, D


def squared(M, X, pairs):
    return np.array([(X[i] - X[j]) @ M @ (X[i] - X[j]) for i, j in pairs])


def lmnn_optimum(X, y, targets, push_weight=0.5, diagonal=False):
    """The least value of the convex form, by CVXPY."""
    n, (_, D) = len(X), convex_metric(X, diagonal)
    pairs = np.array([(i, j) for i in range(n) for j in targets[i] if j >= 0])
    triples = np.array([(i, j, other) for i, j in pairs for other in np.flatnonzero(y != y[i])])
    push = cp.sum(cp.pos(1 + D(triples[:, :2]) - D(triples[:, ::2])))
    objective = (1 - push_weight) * cp.sum(D(pairs)) + push_weight * push
    return cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)


def retrieval(Q, q_labels, R=None, r_labels=None, cutoff=5):
    alone = R is None
    R, r_labels = (Q, q_labels) if alone else (R, r_labels)
    scores = []
    for i in range(len(Q)):
        rows = ranking(R, Q[i], np.arange(len(R)) != i if alone else None)[0]
        hits = [r_labels[row] == q_labels[i] for row in rows]
        if r := sum(hits):
            precisions = [sum(hits[: rank + 1]) / (rank + 1) for rank in range(r) if hits[rank]]
            scores.append([hits[0], sum(hits[:r]) / r, sum(precisions) / r, any(hits[:cutoff])])
    names = ["precision_at_1", "r_precision", "map_at_r", f"recall_at_{cutoff}"]
    return dict(zip(names, np.mean(scores, axis=0) if scores else [np.nan] * 4, strict=True))


def svm_primal(X, signs, costs, *, squared=False, free_intercept=True, l1=False):
    """The least objective and its (w, b), by CVXPY. Infinite costs make the margin hard."""
    w, b = cp.Variable(X.shape[1]), cp.Variable() if free_intercept else cp.Constant(0)
    shortfalls = 1 - cp.multiply(signs, X @ w + b)
    penalty = cp.norm1(w) if l1 else cp.sum_squares(w) / 2
    if np.isinf(costs).all():
        problem = cp.Problem(cp.Minimize(penalty), [shortfalls <= 0])
    else:
        losses = cp.square(cp.pos(shortfalls)) if squared else cp.pos(shortfalls)
        problem = cp.Problem(cp.Minimize(penalty + costs @ losses))
    return problem.solve(solver=cp.CLARABEL), w.value, b.value


def svm_dual(svc, K):
    """A fitted two-class machine's dual objective, from the kernel of all training rows."""
    beta = np.ravel(svc.dual_coef_)
    return np.abs(beta).sum() - beta @ K[np.ix_(svc.support_, svc.support_)] @ beta / 2
