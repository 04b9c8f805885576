"""The deep losses as plain loops over rows, straight from their papers' formulas."""

import math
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


def multi_similarity(X, y, alpha=2.0, beta=50.0, base=0.5):
    terms = []
    for i in range(len(X)):
        others = [(cosine(X[i], X[j]) - base, y[j] == y[i]) for j in range(len(X)) if j != i]
        pull = log1p_sum([(-alpha * excess).exp() for excess, same in others if same], X)
        push = log1p_sum([(beta * excess).exp() for excess, same in others if not same], X)
        terms.append(pull / alpha + push / beta)
    return mean(terms, X)


def proxy_anchor(X, y, proxies, margin=0.1, alpha=32.0):
    pulls, pushes = [], []
    for label, proxy in enumerate(proxies):
        own = [cosine(row, proxy) for row, each in zip(X, y, strict=True) if each == label]
        others = [cosine(row, proxy) for row, each in zip(X, y, strict=True) if each != label]
        pulls += [log1p_sum([(-alpha * (s - margin)).exp() for s in own], X)] * bool(own)
        pushes.append(log1p_sum([(alpha * (s + margin)).exp() for s in others], X))
    return mean(pulls, X) + mean(pushes, X)


def arcface(X, y, proxies, degrees=28.6, scale=64.0):
    """The loss of each row."""
    margin, terms = math.radians(degrees), []
    for row, label in zip(X, y, strict=True):
        cosines = [cosine(row, proxy) for proxy in proxies]
        if (angle := cosines[label].acos()) + margin <= math.pi:
            cosines[label] = (angle + margin).cos()
        else:
            cosines[label] = cosines[label] - margin * math.sin(margin)
        terms.append(sum((scale * each).exp() for each in cosines).log() - scale * cosines[label])
    return terms


def log1p_sum(terms, X):
    return sum(terms, 0 * X.sum()).log1p()
