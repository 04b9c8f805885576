import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.evaluation._splits import item_folds


@given(st.integers(0, 999), st.integers(5, 200), st.sampled_from([2, 3]), st.booleans())
def test_no_item_or_group_is_on_both_sides(seed, n_items, width, has_groups):
    random = np.random.default_rng(seed)
    constraints = random.integers(n_items, size=(60, width))
    groups = random.integers(12, size=60) if has_groups else None
    for train, test in item_folds(constraints, groups, 5, seed):
        assert not set(constraints[train].ravel()) & set(constraints[test].ravel())
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_queries_with_answers_of_their_own_lose_no_pair():
    constraints = np.column_stack([np.arange(400) // 10, 40 + np.arange(400)])
    folds = item_folds(constraints, None, 5, 0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(400))
    assert all(len(train) + len(test) == 400 and 60 <= len(test) <= 100 for train, test in folds)


def test_one_long_chain_is_cut_into_stretches():
    folds = item_folds(np.column_stack([np.arange(500), np.arange(1, 501)]), None, 5, 0)
    assert sum(len(fold.test) for fold in folds) >= 490
