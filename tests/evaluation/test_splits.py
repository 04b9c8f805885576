import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.evaluation import class_disjoint_split, grouped_split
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


@pytest.mark.parametrize(("share", "n_classes"), [(0, 1), (0.3, 3), (1, 9)])
def test_a_class_disjoint_split_gives_each_class_to_one_side(share, n_classes):
    y = np.array(list("abcdefghij" * 4))
    train, test = class_disjoint_split(y, share)
    assert sorted([*train, *test]) == list(range(40))
    assert (len(set(y[train])), len(set(y[test]))) == (10 - n_classes, n_classes)
    assert len({tuple(class_disjoint_split(y, share, random_state=k).test) for k in range(9)}) > 1


def test_a_grouped_split_holds_out_whole_groups_of_every_class():
    groups = np.repeat([f"g{number}" for number in range(20)], 3)
    y = np.repeat(["x", "y"], 30)
    train, test = grouped_split(y, groups)
    assert not set(groups[train]) & set(groups[test])
    assert y[test].tolist() == ["x"] * 6 + ["y"] * 6
    with pytest.raises(ValueError, match="use class_disjoint_split"):
        grouped_split(y, y)
