import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn import Index


def plain_search(stored, query, k):
    ranked = sorted(stored, key=lambda id: np.linalg.norm(stored[id] - query))[:k]
    return [np.linalg.norm(stored[id] - query) for id in ranked], ranked


@given(st.integers(0, 1000), st.sampled_from([2, 40]), st.lists(st.integers(-90, 120), max_size=8))
def test_any_run_of_edits_searches_as_a_plain_loop_does(seed, width, edits):
    random, index, stored, count = np.random.default_rng(seed), Index(), {}, 0
    for edit in [100, *edits]:
        if edit > 0:
            fresh = {f"n{count + n}": random.integers(3, size=width) for n in range(edit)}
            index.add(list(fresh.values()), list(fresh))
            stored, count = stored | fresh, count + edit
        elif gone := random.permutation(list(stored))[: min(-edit, len(stored) - 1)].tolist():
            index.remove(gone)
            stored = {id: stored[id] for id in stored if id not in gone}
        queries = random.integers(3, size=(random.choice([1, 7]), width))
        for query, distances, ids in zip(queries, *index.search(queries, 6), strict=True):
            expected, expected_ids = plain_search(stored, query, 6)
            np.testing.assert_allclose(distances, expected)
            assert ids.tolist() == expected_ids
        assert len(index) == len(stored)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1, 1e7)])
def test_one_query_gets_to_the_last_bit_what_it_gets_in_a_batch(scale, offset):
    X = np.random.default_rng(0).standard_normal((3000, 48)) * scale + offset
    X[5], queries = X[2000], np.vstack([X[1995:2005], X[:10] + 1e9 * scale])
    distances, ids = (index := Index().add(X)).search(queries, 4)
    alone = [index.search([query], 4) for query in queries]
    np.testing.assert_array_equal(np.vstack([each[0] for each in alone]), distances)
    np.testing.assert_array_equal(np.vstack([each[1] for each in alone]), ids)
    assert (ids[5, :2].tolist(), distances[5, :2].tolist()) == ([5, 2000], [0, 0])


@pytest.mark.parametrize("query", [0, 4, 28, 3599])
def test_one_query_looks_past_however_many_removed_neighbours(query):
    X = np.arange(3600.0)[:, None] * np.ones(40)
    found = Index().add(X).remove(range(30)).search(X[[query]], 3)[1]
    assert found.tolist() == [[30, 31, 32] if query < 30 else [3599, 3598, 3597]]


def test_ids_are_counted_on_and_a_removed_one_can_come_back():
    X = np.arange(20.0)[:, None]
    index = Index().add(X).remove(3).add([[50]]).add([[3.1]], [3])
    X[:] = 0
    assert pickle.loads(pickle.dumps(index)).search([[3], [99]], 1)[1].tolist() == [[3], [20]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda index: index.add([[1], [2]], ["c", "a"]), "'a' are repeated or already"),
        (lambda index: index.add([[1], [2]], ["c", "c"]), "'c' are repeated"),
        (lambda index: index.add([[1]], ["c", "d"]), "1 rows and 2 ids"),
        (lambda index: index.add([[np.nan]]), "NaN"),
        (lambda index: index.remove(["a", "z"]), "no ids 'z'"),
        (lambda index: index.search([[1, 2]]), "2 columns"),
        (lambda index: Index().search([[1]]), "empty"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    index = Index().add([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        mistake(index)
    assert index.search([[0]], 5)[1].tolist() == [["a", "b"]]


@pytest.mark.parametrize("n_queries", [1, 7])
def test_edits_to_a_large_index_keep_the_order_of_ties_and_the_types_of_ids(n_queries):
    X = np.random.default_rng(0).integers(3, size=(3610, 40))
    ids = [*range(3600), *"abcdefghij"]
    index = Index().add(X[:3600]).add(X[3600:], ids[3600:]).remove([3599, 3597])
    index.search(X[:1])
    index.remove([3598])
    stored = {id: row for id, row in zip(ids, X, strict=True) if id not in (3597, 3598, 3599)}
    queries = X[3603 - n_queries : 3603]
    for query, distances, found in zip(queries, *index.search(queries, 6), strict=True):
        assert (distances.tolist(), found.tolist()) == plain_search(stored, query, 6)


@pytest.mark.parametrize("width", [1, 70_000], ids=["joined", "in segments"])
@pytest.mark.parametrize(
    "later",
    [np.array([2**63 + 1], np.uint64), [float(2**60)], [0.5], ["1"], [2**70], [(1, "a")]],
    ids=str,
)
def test_ids_of_different_types_stay_exact(later, width):
    first = [2**60 + 1, 2**60 + 2, -1, 1, 2]
    X = np.arange(6.0)[:, None] * np.ones(width)
    index = Index().add(X[:5], first).add(X[5:], later)
    expected = [*first, *(later if isinstance(later, list) else later.tolist())]
    assert [*map(repr, index.search(X[:1], 6)[1][0].tolist())] == [*map(repr, expected)]
    index.remove(np.array([2**60 + 2], np.uint64)).remove(later)
    assert index.search(X[:1], 6)[1].tolist() == [[2**60 + 1, -1, 1, 2]]


def test_ids_of_different_types_in_one_list_stay_exact():
    for ids in [[2**60 + 1, 0.5], [2**63 + 1, -1], [1, "1"]]:
        assert Index().add([[0], [1]], ids).search([[0]])[1].tolist() == [ids]


def test_a_text_is_one_id_in_any_unicode_form():
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    index = Index().add([[0], [1]], [decomposed, "tea"])
    assert index.search([[0]], 1)[1].tolist() == [[decomposed]]
    with pytest.raises(ValueError, match="already in the index"):
        index.add([[2]], [composed])
    with pytest.raises(ValueError, match="repeated"):
        Index().add([[0], [1]], [composed, decomposed])
    assert len(index.remove(composed)) == 1


@pytest.mark.parametrize("first", [np.array, pd.DataFrame])
def test_the_first_frame_with_names_gives_the_order_of_columns(first):
    index = Index().add(first([[9, 9]])).add(pd.DataFrame({"a": [0], "b": [5]}))
    assert index.search(pd.DataFrame({"b": [5], "a": [0]}), 1)[0].tolist() == [[0]]
