"""The shortcuts for a few rows, for `info` and for small edits give what the long ways give."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn import Index, Model
from marginlearn._base.errors import InputError
from marginlearn.data import read_plain_rows
from marginlearn.model import _editing, _queries
from marginlearn.model.state import pipeline
from marginlearn.neighbors import _approximate
from marginlearn.neighbors._edited import EditedIndex, EditedRows

from samples import blobs

TABLE = pd.DataFrame(
    {
        "key": [f"k{n}" for n in range(24)],
        "size": [1.5, 2, np.nan, 4] * 6,
        "town": ["Köln", "Oslo", "", "7", "true", "a b"] * 4,
        "kind": ["x", "y"] * 12,
    }
)
NUMBERS = st.sampled_from([1, 2.5, np.float64(3), np.nan, None, np.inf, True, "2", "1,5", 10**400])
TOWNS = st.sampled_from(["köln", "KÖLN", "OSLO", " oslo", "", None, np.nan, 7, 7.0, True, "Rome"])
KEYS = st.sampled_from(["a", " a", "", 5, 2**70, 1.5, None])


@pytest.fixture(scope="module")
def model():
    return Model("none").fit(TABLE, "kind", id="key")


def outcome(ask):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = ask()
        except (InputError, OverflowError) as error:
            return str(error)
    return found.to_dict("list"), [*found.dtypes], [str(each.message) for each in caught]


@given(
    st.lists(st.tuples(NUMBERS, TOWNS, KEYS), min_size=1, max_size=2),
    st.sampled_from(["key", "Key", "other"]),
    st.sampled_from([list, lambda rows: rows[0], lambda rows: pd.DataFrame(rows, dtype=object)]),
)
@pytest.mark.parametrize("usual", [{}, {"size": 1}, {"size": 2.5, "key": "a"}, {"town": "Oslo"}])
def test_plain_rows_give_the_answers_warnings_and_errors_of_any_others(
    model, usual, cells, key, form
):
    data = form([dict(zip(["size", "town", key], each, strict=True)) | usual for each in cells])
    found = outcome(lambda: model.predict(data, probabilities=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_queries, "read_plain_rows", lambda *_: None)
        assert found == outcome(lambda: model.predict(data, probabilities=True))


def test_usual_frames_records_and_arrays_are_plain(model):
    for data in [TABLE[:2], TABLE[:1].to_dict("records"), TABLE.iloc[1].to_dict()]:
        assert read_plain_rows(model._fitted.schema, data).ids[0] in ("k0", "k1")
    X, y = blobs(30, 4, 2)
    of_array = Model("covariance").fit(X := X.astype(np.float32), y)
    assert read_plain_rows(of_array._fitted.schema, X) is not None
    np.testing.assert_array_equal(of_array.embed(X), of_array.embed(X.tolist()))


def test_info_prints_from_the_file_what_it_would_from_the_model(model, run, monkeypatch):
    model.save("m")
    stored = [run("info", "m", *flags) for flags in ([], ["--json"])]
    assert json.loads(stored[1].out)["classes"] == ["x", "y"]
    monkeypatch.setattr("marginlearn.storage._archive.read_summary", lambda *_: None)
    assert stored == [run("info", "m", *flags) for flags in ([], ["--json"])]


@given(st.lists(st.lists(st.integers(0, 99), max_size=9), max_size=5), st.integers(1, 70))
def test_edited_rows_are_searched_as_a_new_array_would_be(edits, k):
    random = np.random.default_rng(k)
    expected = base = random.integers(0, 5, (60, 2)).astype(float)
    rows = EditedRows.of(base)
    for removed in edits:
        removed = np.unique(np.array(removed, np.intp) % len(expected))
        added = random.integers(0, 5, (2, 2)).astype(float)
        rows = rows.without(removed).joined(added)
        expected = np.vstack([np.delete(expected, removed, axis=0), added])
    np.testing.assert_array_equal(rows.whole, expected)
    found = EditedIndex(Index._over(base), rows.removed, rows.added).search(base, k)
    distances = np.linalg.norm(base[:, None] - expected, axis=2)
    np.testing.assert_array_equal(found[1], distances.argsort(kind="stable")[:, :k])
    np.testing.assert_allclose(found[0], np.sort(distances)[:, :k])


@pytest.mark.parametrize("keyword", ["label", "target", None])
def test_small_edits_copy_nothing_and_answer_as_whole_ones(keyword, monkeypatch, tmp_path):
    X, y = blobs(300, 4, 3)
    y = y + X[:, 0] if keyword == "target" else y

    def known(rows):
        return {keyword: y[rows]} if keyword else {}

    def edited(model):
        model.remove([5, 250]).add(X[280:284], **known(slice(280, 284))).remove([0, 281])
        return model.add(X[284:285], **known(slice(284, 285)))

    fitted = Model("covariance" if keyword else "none").fit(X[:280], **known(slice(280)))
    fitted.save(tmp_path / "m")
    whole = edited(fitted)
    monkeypatch.setattr(_editing, "_LARGE_GALLERY", 0)
    monkeypatch.setattr(_editing, "_SMALL_SHARE", 0.1)  # so every 16th edit is whole
    quick = edited(Model.load(tmp_path / "m"))
    pd.testing.assert_frame_equal(quick.search(X), whole.search(X))
    if keyword:
        pd.testing.assert_series_equal(*(m.predict(X)["prediction"] for m in (quick, whole)))
    assert quick.info()["n_items"] == 281
    assert "whole" not in vars(quick._fitted.pipeline.gallery.held)
    quick.save(tmp_path / "m")
    pd.testing.assert_frame_equal(Model.load(tmp_path / "m").search(X), whole.search(X))
    more = range(10, 17)
    assert isinstance(quick.remove(more)._fitted.pipeline.gallery.held, np.ndarray)
    pd.testing.assert_frame_equal(quick.search(X), whole.remove(more).search(X))


def test_a_class_that_a_small_edit_brings_is_predicted_at_once(monkeypatch):
    monkeypatch.setattr(_editing, "_LARGE_GALLERY", 0)
    monkeypatch.setattr(_editing, "_SMALL_SHARE", 0.1)
    X, y = blobs(200, 4, 3)
    model, far = Model("none").fit(X, y + 1), np.full((1, 4), 50.0)
    assert model.predict(far, reject=0.05)["rejected"].item()
    assert model.add(far, [0]).predict(far, reject=0.05)["prediction"].item() == 0
    assert isinstance(model._fitted.pipeline.gallery.held, EditedRows)
    assert model.remove(200).predict(far, reject=0.05)["rejected"].item()


def test_the_approximate_index_is_stored_and_follows_edits(monkeypatch, tmp_path):
    monkeypatch.setattr(pipeline, "_PARTITIONED_ROWS", 5000)
    monkeypatch.setattr(_editing, "_LARGE_GALLERY", 0)
    X = blobs(6100, 12, 60)[0]
    Model().fit(X[100:]).remove([0, 1]).add(X[:3]).save(tmp_path / "m")
    for name in ["_place_cells", "NeighborSearch"]:  # Nothing is placed or tuned again.
        monkeypatch.setattr(_approximate, name, None)
    model = Model.load(tmp_path / "m")
    found, exact = (model.search(X[:100], 10, approximate=each) for each in (True, False))
    assert 0.95 <= found.attrs["recall"] <= 1
    assert len(found.merge(exact, on=["query", "id"])) >= 930
    assert found.query("query < 3 and rank == 1")["id"].tolist() == [6000, 6001, 6002]
    vars(model._fitted.pipeline.partition)["cells"][0] = 10**6
    model.save(tmp_path / "m")
    with pytest.raises(InputError, match="is damaged"):
        Model.load(tmp_path / "m")
