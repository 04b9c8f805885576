"""Split labelled rows into parts to fit on and parts to score on."""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Ints


class Split(NamedTuple):
    train: Ints
    test: Ints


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
    return splits
