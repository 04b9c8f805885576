import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.compute import _search
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import start_workers
from marginlearn.compute._tree import build_tree
from marginlearn.distances import minkowski

import reference

SHAPES = {
    "normal": lambda X: X,
    "tied": lambda X: X.round(),
    "float32 far from the origin": lambda X: (X + 1e6).astype(np.float32),
    "two tight clusters far apart": lambda X: 1e-3 * X + 1e5 * (X[:, :1] > 0),
    "one outlier": lambda X: np.vstack([1e14 * X[:1], X[1:]]),
    "mixed units": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "huge": lambda X: X * 1e100,
    "tiny": lambda X: X * 1e-100,
    "all equal": np.ones_like,
}


def check_nearest(points, queries, k, workers):
    found = NeighborSearch(points, workers).nearest(queries.astype(float), k, workers)
    for query, rows, distances in zip(queries, found.rows, found.distances, strict=True):
        expected, all_distances = reference.ranking(points, query)
        np.testing.assert_allclose(distances, all_distances[expected[:k]], rtol=1e-12)
        np.testing.assert_array_equal(rows, expected[:k])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(40, 3), (1500, 8), (1300, 110)])
def test_nearest_rows_equal_a_plain_loop(shape, n, d, workers):
    X = SHAPES[shape](np.random.default_rng(0).standard_normal((n + 60, d)))
    check_nearest(X[:n], X[n - 20 :], 5, workers)


@given(st.integers(1, 700), st.integers(1, 6), st.integers(1, 700), st.integers(0, 99))
def test_any_size_and_any_k_work_among_ties(n, d, k, seed):
    X = np.random.default_rng(seed).integers(-3, 4, (n + 8, d)).astype(float)
    with start_workers(2) as workers:
        check_nearest(X[:n], X[n:], min(k, n), workers)


def test_a_query_far_outside_the_points_finds_the_nearest(workers):
    X = np.random.default_rng(0).standard_normal((2000, 5))
    check_nearest(X, 1e7 * X[:10], 3, workers)


@pytest.mark.parametrize("radius", [0.0, 4.0, 1e3])
def test_a_radius_search_lists_each_pair_of_different_groups_once(radius, workers):
    random = np.random.default_rng(0)
    X, groups = random.integers(0, 6, (1200, 4)).astype(float) + 1e5, random.integers(0, 3, 1200)
    radii = np.full(len(X), radius)
    found = np.zeros((len(X), len(X)), int)
    squared = np.square(X[:, None] - X).sum(axis=2)

    def note(members, batches):
        for batch in batches:
            pairs = members[batch.queries], batch.rows
            np.add.at(found, pairs, 1)
            np.testing.assert_array_equal(batch.squared_distances, squared[pairs])

    NeighborSearch(X, workers, groups).map_within(note, X, radii, workers, groups)
    np.testing.assert_array_equal(found, (squared < radius) & (groups[:, None] != groups))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 7, 75])
def test_every_way_of_searching_gives_the_same_bits(shape, d, workers, monkeypatch):
    X = SHAPES[shape](np.random.default_rng(0).standard_normal((1400, d))).astype(float)
    points, queries = X[:1100], np.vstack([X[1090:], 1e30 * X[:2]])
    monkeypatch.setattr(_search, "_PART_VALUES", 2**10)
    found = []
    for widest_tree, most_swept, few_queries in [(99, 0, 0), (0, 1e9, 0), (0, 0, 999), (0, 0, 0)]:
        monkeypatch.setattr(_search, "_TREE_FEATURES", widest_tree)
        monkeypatch.setattr(_search, "_SMALL_POINTS", most_swept)
        monkeypatch.setattr(_search, "_SMALL_SWEEP", most_swept)
        monkeypatch.setattr(_search, "_FEW_QUERIES", few_queries)
        found.append(NeighborSearch(points, workers).nearest(queries, 5, workers))
    for other in found[1:]:
        np.testing.assert_array_equal(other.distances, found[0].distances)
        np.testing.assert_array_equal(other.rows, found[0].rows)


@given(
    n=st.integers(2, 900),
    d=st.sampled_from([1, 2, 5, 20]),
    n_values=st.sampled_from([2, 1000]),
    k=st.integers(1, 90),
    p=st.sampled_from([0.5, 1, 1.5, 2, 3, 7, np.inf]),
)
def test_any_power_finds_the_smallest_of_its_own_matrix_outside_the_group(n, d, n_values, k, p):
    X = np.random.default_rng(n).integers(n_values, size=(n, d)) / (1 if p == 2 else 10)
    groups, k = np.arange(n) % 3, min(k, n // 2)
    D = np.where(groups[:300, None] == groups, np.inf, minkowski(X[:300], X, p=p))
    with start_workers(2) as workers:
        found = NeighborSearch(X, workers, groups, p).nearest(X[:300], k, workers, groups[:300])
    np.testing.assert_array_equal(found.distances, np.sort(D)[:, :k])
    np.testing.assert_array_equal(found.rows, np.argsort(D, kind="stable")[:, :k])


def test_building_a_tree_ends_even_among_nans():
    points = np.where(np.arange(900) % 4, np.nan, np.arange(900.0))[:, None]
    assert sorted(build_tree(points).rows) == list(range(900))


def test_tiles_that_are_rotated_after_many_queries_give_the_same_answers(workers):
    X = np.random.default_rng(0).standard_normal((1400, 64)) * 0.9 ** np.arange(64)
    search, first = NeighborSearch(X[:1300], workers), []
    for _ in range(6):
        first.append(search.nearest(X[1300:], 3, workers))
        np.testing.assert_array_equal(first[-1], first[0])
    assert search._layout[0].axes is not None
    np.testing.assert_array_equal(search.nearest(X[-1:], 3, workers).rows, first[0].rows[-1:])
