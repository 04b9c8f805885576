"""Split labelled rows into parts to fit on and parts to score on."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.utils import check_consistent_length

from marginlearn._base.arrays import Ints
from marginlearn._base.checks import encode_classes, seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_labels
from marginlearn._base.settings import check_number, check_several_classes

# Only so many folds are made. Each takes memory for every row, and no caller reads more.
_MOST_FOLDS = 5


class Split(NamedTuple):
    train: Ints
    test: Ints


def class_disjoint_split(
    y: ArrayLike, test_size: float = 0.5, *, random_state: Any = None
) -> Split:
    """Return the rows ``(train, test)``, with that share of the classes only in ``test``.

    Each side gets at least one class. ``random_state=None`` acts as a fixed seed.

    >>> train, test = class_disjoint_split(["a", "b", "a", "b"])
    >>> train.tolist(), test.tolist()
    ([0, 2], [1, 3])
    """
    check_number("test_size", test_size, 0, 1)
    names, classes = encode_classes(checked_labels(y, "y"))
    check_several_classes(names)
    count = min(max(round(test_size * len(names)), 1), len(names) - 1)
    is_test = np.isin(classes, seeded(random_state).permutation(len(names))[:count])
    return Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def grouped_split(
    y: ArrayLike, groups: ArrayLike, test_size: float = 0.2, *, random_state: Any = None
) -> Split:
    """Return the rows ``(train, test)``, with no group on both sides and every class in ``train``.

    ``y`` and ``groups`` give each row's class and its group, such as the patient of a visit.
    About ``test_size`` of the groups, up to a half, go to ``test``, spread over the classes.
    """
    check_number("test_size", test_size, 0.001, 0.5)
    classes = encode_classes(checked_labels(y, "y"))[1]
    codes = encode_classes(checked_labels(groups, "groups"))[1]
    check_consistent_length(classes, codes)
    seed = seeded(random_state).randint(2**31)
    if not (folds := stratified_folds(classes, codes, round(1 / test_size), seed)):
        raise InputError(
            "Holding out any group would take a whole class along; use class_disjoint_split."
        )
    return folds[0]


def stratified_folds(classes: Ints, groups: Ints | None, n_folds: int, seed: int) -> list[Split]:
    """Deal rows, or whole groups, to folds so that each class is spread evenly.

    Every class keeps a row on the training side, so a class that lies within one row or group is
    never scored. Folds left with nothing to score are dropped. scikit-learn's splitters refuse
    or warn about such small classes, which real tables have.
    """
    groups = np.arange(len(classes)) if groups is None else groups
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first_rows))
    dealt = shuffled[np.argsort(classes[first_rows][shuffled], kind="stable")]
    fold_of_row = (np.argsort(dealt) % n_folds)[group_of_row]

    splits = []
    for fold in range(n_folds):
        in_fold = fold_of_row == fold
        is_trained = np.bincount(classes[~in_fold], minlength=classes.max() + 1) > 0
        in_fold &= ~np.isin(group_of_row, group_of_row[~is_trained[classes]])
        if in_fold.any():
            splits.append(Split(np.flatnonzero(~in_fold), np.flatnonzero(in_fold)))
        if len(splits) == _MOST_FOLDS:
            break
    return splits


def item_folds(constraints: Ints, groups: Ints | None, n_folds: int, seed: int) -> list[Split]:
    """Assign the items of pairs or triplets to folds, and split the constraints by them.

    A constraint with items on both sides is dropped. To keep those few, linked items go to one
    fold together, and a large connected component is cut into connected stretches. A constraint
    with a group, and so its items, goes where the group does.
    """
    random, n_items = np.random.default_rng(seed), int(constraints.max()) + 1
    if groups is None:
        nodes = random.permutation(n_items)[constraints]
        edges = np.repeat(nodes[:, 0], nodes.shape[1]), nodes.ravel()
        graph = sparse.csr_array((np.ones(nodes.size), edges), shape=(n_items, n_items))
        n_components, components = csgraph.connected_components(graph, directed=False)
        order = csgraph.reverse_cuthill_mckee(graph)  # breadth first
        order = order[
            np.argsort(random.permutation(n_components)[components[order]], kind="stable")
        ]
        uses = np.bincount(nodes.ravel(), minlength=n_items)
        fold_of_node = np.empty(n_items, np.intp)
        fold_of_node[order] = (uses[order].cumsum() - uses[order]) * n_folds // nodes.size
        # A component that fits within a fold is never cut.
        is_small = np.bincount(components, uses)[components] <= nodes.size / n_folds
        firsts = np.unique(components, return_index=True)[1]
        folds = np.where(is_small, fold_of_node[firsts][components], fold_of_node)[nodes]
    else:
        codes = np.unique(groups, return_inverse=True)[1]
        own = (random.permutation(codes.max() + 1) % n_folds)[codes]
        fold_of_item = np.empty(n_items, np.intp)
        fold_of_item[constraints] = own[:, None]
        folds = np.column_stack([fold_of_item[constraints], own])
    splits = (
        Split(np.flatnonzero((folds != fold).all(1)), np.flatnonzero((folds == fold).all(1)))
        for fold in range(n_folds)
    )
    return [*islice((each for each in splits if len(each.train) and len(each.test)), _MOST_FOLDS)]
