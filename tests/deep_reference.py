"""The deep losses as plain loops over rows, straight from their papers' formulas."""

from itertools import combinations, permutations

import torch


def squared(a, b):
    return (a - b).square().sum()


def cosine(a, b):
    return a @ b / a.norm() / b.norm()


def mean(terms, X):
    return sum(terms) / len(terms) if terms else 0 * X.sum()


def labelled_pairs(y):
    return [(i, j, y[i] == y[j]) for i, j in combinations(range(len(y)), 2)]


def contrastive(X, pairs, margin=1.0):
    distances = [(squared(X[i], X[j]).sqrt(), same) for i, j, same in pairs]
    return mean([(d if same else (margin - d).relu()) ** 2 / 2 for d, same in distances], X)


def ddml(X, pairs, threshold=3.0, sharpness=1.0):
    gaps = [1 - (1 if same else -1) * (threshold - squared(X[i], X[j])) for i, j, same in pairs]
    return sum((1 + (sharpness * gap).exp()).log() / sharpness for gap in gaps) / 2


def supcon(X, y, temperature=0.1):
    terms = []
    for i in range(len(X)):
        odds = {j: (cosine(X[i], X[j]) / temperature).exp() for j in range(len(X)) if j != i}
        if own := [-(odds[j] / sum(odds.values())).log() for j in odds if y[j] == y[i]]:
            terms.append(mean(own, X))
    return mean(terms, X)


def cosent(X, pairs, scale=20.0):
    graded = [(cosine(X[i], X[j]), grade) for i, j, grade in pairs]
    total = 1 + 0 * X.sum()
    for (above, high), (below, low) in permutations(graded, 2):
        if high > low:
            total = total + (scale * (below - above)).exp()
    return total.log()


def hinges(X, y, mining, margin=0.2, normalize=True, is_squared=True):
    """The selected triplets that are not zero, and their losses."""
    X = X / X.norm(dim=1, keepdim=True) if normalize else X
    found, rows = {}, range(len(X))
    for a in rows:
        D = {j: squared(X[a], X[j]) ** (1 if is_squared else 0.5) for j in rows if j != a}
        positives = sorted((j for j in D if y[j] == y[a]), key=D.get)
        negatives = sorted((j for j in D if y[j] != y[a]), key=D.get)
        if mining == "batch_hard":
            positives, negatives = positives[-1:], negatives[:1]
        for p in positives:
            active = [n for n in negatives if D[n] < D[p] + margin]
            if mining in ("semihard", "facenet"):
                active = [n for n in active if D[n] > D[p]][: 1 if mining == "facenet" else None]
            found |= {(a, p, n): D[p] - D[n] + margin for n in active}
    return found


def magnet(X, y, clusters, margin=1.0):
    keys = list(zip(y, clusters, strict=True))
    means = {key: X[[own == key for own in keys]].mean(dim=0) for key in keys}
    variance = sum(squared(row, means[key]) for row, key in zip(X, keys, strict=True)) / (
        len(X) - 1
    )
    terms = []
    for row, key in zip(X, keys, strict=True):
        others = [-squared(row, mu) / 2 / variance for k, mu in means.items() if k[0] != key[0]]
        own = squared(row, means[key]) / 2 / variance
        terms.append((own + margin + torch.stack(others).exp().sum().log()).relu())
    return torch.stack(terms)
