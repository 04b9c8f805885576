"""Gradient-boosted trees on histograms, as a further member of the blend.

Trees find the sharp thresholds that a kernel rounds off. Each of a few ensembles leaves one fold of
the rows out, stops when its loss there no longer falls, and so gives out-of-fold predictions.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import Workers, row_blocks

_BINS, _MOST_FEATURES = 128, 40  # tried at a node
_LEAST_ROWS, _PENALTY, _FEATURE_SHARE = 8, 1.0, 0.3
_ROUNDS_AT_ONCE, _PATIENCE, _MOST_TREES = 10, 20, 1000
_SMALL_JOB_WALKS = 2**20  # of a row down a tree


@dataclass(frozen=True)
class Forest:
    """All ensembles' trees, as arrays with a row for each tree. They are stored in the model file.

    A node with the column −1 is a leaf. Any other has two children, side by side.
    """

    columns: Ints
    children: Ints  # the first; the second is for rows above the threshold
    values: Floats  # a threshold, or a leaf's output
    offsets: Floats  # one for each output. The trees take the outputs in turn.

    @classmethod
    def fit(
        cls, X: Floats, Y: Floats, weights: Floats, is_classes: bool, seed: int, workers: Workers
    ) -> tuple[Self, Floats]:
        """Return the forest and its out-of-fold scores. For classes, ``Y`` is of 0 and 1."""
        edges = np.array([_edges(column[:: 1 + len(X) // 50_000]) for column in X.T])
        bins = np.array(
            [own.searchsorted(column) for own, column in zip(edges, X.T, strict=True)], np.uint8
        )
        means = np.average(Y, axis=0, weights=weights)
        offsets = np.log(means / (1 - means if len(means) == 1 else 1)) if is_classes else means
        n_folds, scores = 4 if len(X) < 100_000 else 2, np.empty(Y.shape)
        folds = np.random.default_rng(seed).permutation(len(X)) % n_folds

        def fit_fold(fold: int) -> list[Any]:
            rows = np.argsort(folds == fold, kind="stable")
            n_train = int(np.count_nonzero(folds != fold))
            data = (
                np.ascontiguousarray(bins[:, rows]),
                np.ascontiguousarray(Y[rows].T, float),
                weights[rows],
            )
            *trees, scores[rows[n_train:]] = _ensemble(
                *data, n_train, offsets, is_classes, seed + fold, workers
            )
            return trees

        columns, children, values = map(
            np.concatenate, zip(*workers.map(fit_fold, range(n_folds)), strict=True)
        )
        cuts = edges[columns, np.where(columns < 0, 0, values).astype(int)]
        return cls(
            columns, children, np.where(columns < 0, values / n_folds, cuts), offsets
        ), scores

    def predict(self, X: Floats, workers: Workers) -> Floats:
        scores = np.tile(self.offsets, (len(X), 1))
        is_small = _add_trees.is_spared and len(X) * len(self.columns) <= _SMALL_JOB_WALKS
        add = _add_trees_in_numpy if is_small else _add_trees
        workers.map(
            lambda rows: add(X[rows], self.columns, self.children, self.values, scores[rows]),
            row_blocks(len(X), 256),
        )
        return scores


def _edges(column: Floats) -> Floats:
    """Return thresholds halfway between values, at about even quantiles, padded with infinity."""
    values = np.unique(column)
    lower = np.arange(len(values) - 1)
    if len(values) > _BINS:
        quantiles = np.quantile(column, np.linspace(0, 1, _BINS + 1)[1:-1], method="lower")
        lower = np.unique(values.searchsorted(quantiles).clip(max=len(values) - 2))
    edges = values[lower] / 2 + values[lower + 1] / 2
    return np.pad(edges, (0, _BINS - 1 - len(edges)), constant_values=np.inf)


def _ensemble(
    bins: Any,
    Y: Floats,
    weights: Floats,
    n_train: int,
    offsets: Floats,
    is_classes: bool,
    seed: int,
    workers: Workers,
) -> tuple[Ints, Ints, Floats, Floats]:
    """Boost on the first rows. Return the trees, and the other rows' scores at the best round."""
    n_leaves = int(np.clip(np.sqrt(n_train) / 3.2, 6, 64))
    rate = float(np.clip(0.08 * (n_train / 10_000) ** 0.25, 0.08, 0.2))
    scores, random = np.repeat(offsets[:, None], Y.shape[1], axis=1), np.random.default_rng(seed)
    n_chosen = int(np.clip(round(_FEATURE_SHARE * len(bins)), min(len(bins), 2), _MOST_FEATURES))
    trees: list[Any] = []
    best, least, best_scores = 0, np.inf, scores[:, n_train:].T.copy()
    while len(trees) * _ROUNDS_AT_ONCE < min(
        _MOST_TREES // len(Y), best * _ROUNDS_AT_ONCE + _PATIENCE
    ):
        workers.check()
        shape = _ROUNDS_AT_ONCE * len(Y), 2 * n_leaves - 1
        tree = np.full(shape, -1, np.int32), np.zeros(shape, np.uint8), np.zeros(shape)
        draws = random.random(2**12)
        _boost(bins, Y, weights, n_train, is_classes, rate, n_chosen, draws, scores, *tree)
        trees.append(tree)
        loss = float(weights[n_train:] @ _losses(Y[:, n_train:], scores[:, n_train:], is_classes))
        if loss < least * (1 - 1e-4):
            best, least, best_scores = len(trees), loss, scores[:, n_train:].T.copy()
    columns, children, values = map(np.concatenate, zip(*trees[: max(1, best)], strict=True))
    return columns, children, values, best_scores


def _losses(Y: Floats, scores: Floats, is_classes: bool) -> Floats:
    if not is_classes:
        return np.square(Y - scores).sum(axis=0)
    total = np.logaddexp(0, scores[0]) if len(Y) == 1 else np.logaddexp.reduce(scores, axis=0)
    return total - (Y * scores).sum(axis=0)


@compiled(error_model="numpy")
def _boost(
    bins: Any,
    Y: Floats,
    weights: Floats,
    n_train: int,
    is_classes: bool,
    rate: float,
    n_chosen: int,
    draws: Floats,
    scores: Floats,
    columns: Ints,
    children: Ints,
    values: Floats,
) -> None:
    """Fill the arrays with trees, each split where it gains most, and add them to ``scores``."""
    n_outputs, n_rows = Y.shape
    n_nodes, n_drawn = columns.shape[1], 0
    gradients, totals = np.empty((n_train, 2)), np.empty(n_train)
    rows, spare, order = (
        np.empty(n_train, np.int32),
        np.empty(n_train, np.int32),
        np.arange(len(bins)),
    )
    spans, splits = np.empty((n_nodes, 2), np.int64), np.empty((n_nodes, 4))
    ordered, histogram = np.empty((n_train, 2)), np.zeros((_BINS, 4))
    shares = np.empty((n_outputs, n_train))
    for tree in range(len(columns)):
        output = tree % n_outputs
        if is_classes and not output:
            for i in range(n_train):
                totals[i] = 1.0 if n_outputs == 1 else 0.0
                for k in range(n_outputs):
                    shares[k, i] = np.exp(min(scores[k, i], 100.0))
                    totals[i] += shares[k, i]
        for i in range(n_train):
            p = shares[output, i] / totals[i] if is_classes else scores[output, i]
            gradients[i, 0] = weights[i] * (Y[output, i] - p)
            gradients[i, 1] = weights[i] * (p * (1 - p) if is_classes else 1.0)
            rows[i] = i
        spans[0, 0], spans[0, 1], n_used, n_searched = 0, n_train, 1, 0
        while True:
            for node in range(n_searched, n_used):
                for k in range(n_chosen):  # The start of a shuffle draws the node's columns.
                    other = k + int(draws[n_drawn % len(draws)] * (len(order) - k))
                    order[k], order[other], n_drawn = order[other], order[k], n_drawn + 1
                own = rows[spans[node, 0] : spans[node, 1]]
                n_tried = n_chosen if n_used < n_nodes else 0
                _best_split(bins, gradients, own, order[:n_tried], ordered, histogram, splits[node])
            node, n_searched = 0, n_used
            for other in range(n_used):
                node = other if splits[other, 0] > splits[node, 0] else node
            if n_used == n_nodes or not splits[node, 0] > 1e-12:
                break
            column, cut = int(splits[node, 1]), int(splits[node, 2])
            middle, n_above = spans[node, 0], 0
            for place in range(spans[node, 0], spans[node, 1]):
                row = rows[place]
                is_above = bins[column, row] > cut
                rows[middle] = spare[n_above] = row
                middle, n_above = middle + 1 - is_above, n_above + is_above
            for k in range(n_above):
                rows[middle + k] = spare[k]
            columns[tree, node], children[tree, node], values[tree, node] = column, n_used, cut
            spans[n_used, 0], spans[n_used, 1] = spans[node, 0], middle
            spans[n_used + 1, 0], spans[n_used + 1, 1] = middle, spans[node, 1]
            splits[node, 0], n_used = 0.0, n_used + 2
        for node in range(n_used):
            if columns[tree, node] < 0:
                values[tree, node] = rate * splits[node, 3]
                for place in range(spans[node, 0], spans[node, 1]):
                    scores[output, rows[place]] += values[tree, node]
        for i in range(n_train, n_rows):
            node = 0
            while columns[tree, node] >= 0:
                node = children[tree, node] + (bins[columns[tree, node], i] > values[tree, node])
            scores[output, i] += values[tree, node]


@compiled(error_model="numpy", _nrt=False)
def _best_split(
    bins: Any,
    gradients: Floats,
    rows: Ints,
    tried: Ints,
    ordered: Floats,
    histogram: Floats,
    split: Floats,
) -> None:
    """Write the best gain, its column and its bin to ``split``, and then the node's Newton step."""
    G = H = 0.0
    for k in range(len(rows)):
        ordered[k, 0], ordered[k, 1] = gradients[rows[k], 0], gradients[rows[k], 1]
        G, H = G + ordered[k, 0], H + ordered[k, 1]
    split[0], split[3] = 0.0, G / (H + _PENALTY)
    for column in tried[: len(tried) * (len(rows) >= 2 * _LEAST_ROWS)]:
        own, last = bins[column], 0
        for k in range(len(rows)):
            b = own[np.uint32(rows[k])]
            histogram[b, 0] += ordered[k, 0]
            histogram[b, 1] += ordered[k, 1]
            histogram[b, 2] += 1.0
            last = max(last, int(b))
        g = h = count = 0.0
        for b in range(last):
            g, h, count = g + histogram[b, 0], h + histogram[b, 1], count + histogram[b, 2]
            if histogram[b, 2] and _LEAST_ROWS <= count <= len(rows) - _LEAST_ROWS:
                gain = g * g / (h + _PENALTY) + (G - g) ** 2 / (H - h + _PENALTY) - G * split[3]
                if gain > split[0]:
                    split[0], split[1], split[2] = gain, column, b
        for b in range(last + 1):  # Most columns fill few bins.
            histogram[b, 0] = histogram[b, 1] = histogram[b, 2] = 0.0


@compiled(boundscheck=True)
def _add_trees(X: Floats, columns: Ints, children: Ints, values: Floats, scores: Floats) -> None:
    for tree in range(len(columns)):
        for i in range(len(X)):
            node = 0
            while columns[tree, node] >= 0:
                child = children[tree, node] + (X[i, columns[tree, node]] > values[tree, node])
                node = max(node + 1, child)  # A damaged file must not make it loop.
            scores[i, tree % scores.shape[1]] += values[tree, node]


def _add_trees_in_numpy(
    X: Floats, columns: Ints, children: Ints, values: Floats, scores: Floats
) -> None:
    """Do what `_add_trees` does, to the last bit."""
    nodes, n_outputs = np.zeros((len(columns), len(X)), np.intp), scores.shape[1]
    trees, rows = np.nonzero(columns[:, nodes[0]] >= 0)
    while len(trees):
        at = trees, nodes[trees, rows]
        below = np.maximum(at[1] + 1, children[at] + (X[rows, columns[at]] > values[at]))
        nodes[trees, rows], goes_on = below, columns[trees, below] >= 0
        trees, rows = trees[goes_on], rows[goes_on]
    for tree, leaves in enumerate(np.take_along_axis(values, nodes, 1)):
        scores[:, tree % n_outputs] += leaves
