import io
import pickle
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from marginlearn import Index, Model


def clumps(n, seed, width=16):
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).standard_normal((60, width))
    return centres[random.integers(60, size=n)] + 0.7 * random.standard_normal((n, width))


def recall(ids, queries, points):
    true = np.argsort(cdist(queries, points), axis=1)[:, : ids.shape[1]]
    return (ids[:, :, None] == true[:, None]).any(axis=2).mean()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1, 1e9)])
def test_fresh_queries_get_the_recall_that_is_reported_and_exact_distances(scale, offset):
    points, queries = (clumps(n, seed) * scale + offset for n, seed in [(8000, 1), (400, 2)])
    index = Index(approximate=True).add(points)
    distances, ids = index.search(queries, 10)
    assert 0.95 <= recall(ids, queries, points) < 1
    assert index.recall_ == pytest.approx(recall(ids, queries, points), abs=0.015)
    np.testing.assert_allclose(distances, np.take_along_axis(cdist(queries, points), ids, 1))
    assert (np.diff(distances) >= 0).all()


def test_many_queries_are_tuned_on_though_stored_rows_are_easier_to_find():
    near_copies = np.repeat(clumps(1000, 1), 8, axis=0) + 0.001 * clumps(8000, 3)
    queries = clumps(600, 2)
    _, ids = Index(approximate=True).add(near_copies).search(queries, 5)
    assert recall(ids, queries, near_copies) >= 0.95


def test_more_neighbours_than_the_probed_cells_hold_are_still_found():
    points, queries = clumps(6000, 1), clumps(20, 2)
    index = Index(approximate=True).add(points)
    index.search(queries, 1)
    _, ids = index.search(queries, 300)
    assert all(len(set(row)) == 300 for row in ids)
    assert recall(ids, queries, points) >= 0.95


@pytest.mark.parametrize("n", [50, 6000])
def test_few_rows_and_rows_without_structure_are_searched_exactly(n):
    points, queries = np.split(np.random.default_rng(0).standard_normal((n + 30, 64)), [n])
    index = Index(approximate=True).add(points)
    assert recall(index.search(queries, 5)[1], queries, points) == index.recall_ == 1


def test_edits_threads_and_pickling_leave_the_answers_alone():
    points, queries = clumps(6000, 1), clumps(50, 2)
    one, two = (Index(approximate=True, n_jobs=n).add(points) for n in (1, 2))
    _, before = one.search(queries, 4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(two)).search(queries, 4)[1], before)
    one.remove([before[0, 0]]).add(queries[:1], [-1])
    assert one.search(queries[:1], 4)[1].tolist() == [[-1, *before[0, 1:]]]


def test_without_faiss_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=r"pip install \".\[ann\]\""):
        Index(approximate=True)


@pytest.mark.slow
def test_the_command_searches_approximately_on_request_and_says_how_well(run):
    np.save("queries.npy", clumps(600, 2))
    Model("none").fit(clumps(6000, 1), np.arange(6000) % 300).save("m")
    exact, near = (
        run("search", "m", "queries.npy"),
        run("search", "m", "queries.npy", "--approximate"),
    )
    true, found = (pd.read_csv(io.StringIO(each.out)) for each in (exact, near))
    share = len(true.merge(found, on=["query", "id"])) / len(true)
    said = float(re.fullmatch(r"Recall on a sample: (.*)%\.\n", near.err)[1]) / 100
    assert 0.95 <= share < 1
    assert (exact.err, said) == ("", pytest.approx(share, abs=0.01))
    frame = Model.load("m").search("queries.npy", approximate=True)
    assert frame.attrs["recall"] == pytest.approx(said, abs=0.001)
