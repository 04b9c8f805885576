import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.evaluation._splits import stratified_folds


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 15)), min_size=1, max_size=80))
def test_no_group_is_split_and_every_class_is_trained_on(rows):
    classes, groups = np.array(rows).T
    for train, test in stratified_folds(classes, groups, 5, seed=0):
        assert sorted([*train, *test]) == list(range(len(rows)))
        assert not set(groups[train]) & set(groups[test])
        assert set(classes[train]) == set(classes)


def test_each_row_is_scored_once_and_classes_are_spread_evenly():
    classes = np.repeat([0, 1, 2], [50, 20, 5])
    tests = [split.test for split in stratified_folds(classes, None, 5, seed=0)]
    assert sorted(np.concatenate(tests)) == list(range(75))
    assert [np.bincount(classes[test]).tolist() for test in tests] == [[10, 4, 1]] * 5
