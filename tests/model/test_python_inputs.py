"""Whatever a Python caller holds gives the answers of a DataFrame or an array."""

import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy.sparse import coo_array, coo_matrix

from marginlearn import Model
from marginlearn._base.errors import InputError

from samples import blobs, draw_shapes, fruit, tickets

TABLE = fruit()
X, Y = blobs()
FORMS = {
    "Polars": pl.from_pandas,
    "lazy Polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": pa.table,
    "records": lambda frame: frame.to_dict("records"),
    "lists": lambda frame: frame.to_dict("list"),
    "series": lambda frame: dict(frame.items()),
    "shuffled series": lambda frame: {
        n: c[::-1] if n == "acidity" else c for n, c in frame.items()
    },
    "named tuples": lambda frame: [*frame.itertuples(index=False)],
    "structured array": lambda frame: frame.to_records(index=False),
}
decomposed = partial(unicodedata.normalize, "NFD")


@pytest.fixture(scope="module")
def model():
    return Model("none").fit(TABLE, "kind")


@pytest.mark.parametrize("form", FORMS)
def test_any_frame_is_matched_by_name(model, form):
    fitted = Model("none").fit(FORMS[form](TABLE), "kind")
    reversed_columns = FORMS[form](TABLE.iloc[:, ::-1])
    pd.testing.assert_frame_equal(fitted.search(reversed_columns), model.search(TABLE))


@pytest.mark.parametrize("row", [TABLE.iloc[7], TABLE.iloc[7].to_dict()])
def test_one_record_is_one_row(model, row):
    np.testing.assert_array_equal(model.embed(row), model.embed(TABLE)[7:8])
    assert model.predict(row)["prediction"].tolist() == [TABLE["kind"][7]]


@pytest.mark.parametrize("column", [pl.Series, pa.array, list, tuple, np.array, pd.Index])
def test_labels_and_texts_may_be_any_librarys_column(column):
    texts, topics = (tickets()[name].tolist() for name in ["message", "topic"])
    given, plain = (Model("none", "tfidf").fit(f(texts), f(topics)) for f in [column, list])
    pd.testing.assert_frame_equal(given.search(column(texts)), plain.search(texts))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_labels_may_be_a_frame_of_one_column(frame):
    assert Model("none").fit(X, frame({"y": Y})).info()["classes"] == [0, 1, 2]
    assert "kind" not in Model("none").fit(TABLE, frame({"y": [*TABLE["kind"]]})).info()["features"]


def test_one_record_may_hold_a_vector_and_one_sparse_row_has_one_dimension():
    model = Model("none").fit({"v": X, "y": Y}, "y")
    np.testing.assert_array_equal(model.embed({"v": X[3].tolist()}), X[3:4])
    np.testing.assert_array_equal(Model("none").fit(X, Y).embed(coo_array(X[3])), X[3:4])


def test_one_string_is_a_text_unless_it_looks_like_a_file():
    model = Model("none", "tfidf").fit(tickets(), "topic", text="message")
    for text in ["refund", "where is my card?", "Is it lost.Help me"]:
        np.testing.assert_array_equal(model.embed(text), model.embed([text]))
    for name in ["tikets.csv", "my tickets.csv", "data/tickets", "a.dat"]:
        with pytest.raises(FileNotFoundError):
            model.embed(name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows.clone().requires_grad_() * 1,
        lambda rows: rows.bfloat16(),
        lambda rows: rows.to_sparse(),
        lambda rows: list(rows),
        lambda rows: coo_matrix(rows.numpy()),
    ],
)
def test_a_tensor_or_a_sparse_matrix_works_as_an_array_does(convert):
    rows = torch.tensor(X).bfloat16().float()
    model = Model("none").fit(convert(rows), torch.tensor(Y), id=torch.arange(len(Y)) + 5)
    np.testing.assert_array_equal(model.embed(convert(rows)), rows.numpy())
    assert model.remove(torch.tensor([5])).search(convert(rows), 1)["id"][1] == 6


def test_a_frame_and_an_array_meet_by_position_with_a_warning():
    frame = pl.DataFrame(X, schema=[*"abcd"])
    for fitted_on, asked in [(X, frame), (frame, X)]:
        model = Model("none").fit(fitted_on, Y)
        with pytest.warns(UserWarning, match="matched by position"):
            np.testing.assert_array_equal(model.embed(asked), model.embed(fitted_on))


LONG = [2**60 + n for n in range(60)]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv", "a.json", "Polars", "records"])
def test_long_ids_and_labels_stay_exact(name, tmp_path):
    table = TABLE.assign(ref=LONG, kind=LONG[:3] * 20, gap=pd.array([None, *LONG[:1] * 59]))
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv", index=False)
    for suffix in ["json", "jsonl"]:
        table.to_json(tmp_path / f"a.{suffix}", orient="records", lines=suffix == "jsonl")
    data = FORMS[name](table) if name in FORMS else tmp_path / name
    Model("none").fit(data, "kind", id="ref", ignore="gap").save(tmp_path / "m")
    found = Model.load(tmp_path / "m").remove(LONG[1]).search(data, 1).drop(index=1)
    assert [*map(int, found["id"])] == [*map(int, found["query"])] == [LONG[0], *LONG[2:]]
    assert [*map(int, found["label"])] == table["kind"].drop(index=1).tolist()


def test_long_ids_stay_exact_beside_floats_and_when_more_are_numbered():
    model = Model("none").fit(X, Y, id=[0.5, *range(2**60 + 1, 2**60 + len(Y))])
    assert model.add(X[:1] + 9, Y[:1]).search(X[:3] + np.c_[[9, 0, 0]], 1)["id"].tolist() == [
        str(2**60 + n) for n in (len(Y), 1, 2)
    ]


def test_labels_ids_categories_and_names_are_one_in_any_unicode_form():
    table = TABLE.rename(columns={"weight": "densité"}).assign(
        skin=TABLE["skin"] + "é", ref=[f"é{n}" for n in range(60)]
    )
    other = table.map(lambda c: decomposed(c) if isinstance(c, str) else c).rename(
        columns=decomposed
    )
    mixed = pd.concat([table[:30], other[30:].set_axis(table.columns, axis=1)])
    model = Model("none").fit(mixed, "kind", id="ref")
    assert model.info()["classes"] == ["apple", "plum", "pêche"]
    assert model.evaluate(other) == model.evaluate(table)
    assert model.verify(pd.DataFrame({"a": ["é40"], "b": [decomposed("é40")]}))["distance"][0] == 0
    with pytest.raises(InputError, match="already has the id"):
        model.add(other[:1])
    assert model.remove(["é40", decomposed("é1")]).add(other[1:2]).info()["n_items"] == 59
    assert len(model.info()["classes"]) == 3
    with pytest.raises(InputError, match="comes again in row 60"):
        Model("none").fit(pd.concat([table, mixed[59:]]), "kind", id="ref")


def test_a_path_finds_its_file_in_either_unicode_form(tmp_path):
    folder = draw_shapes(tmp_path / decomposed("été"), 3)
    model, paths = Model("none", "pixels").fit(folder), sorted(folder.glob("*/*"))
    composed = [unicodedata.normalize("NFC", str(path)) for path in paths]
    np.testing.assert_array_equal(model.embed(composed), model.embed(paths))


def test_labels_that_differ_by_a_slip_are_all_named():
    labels = ["yes", "yes.", "no", "\uff4e\uff4f"] * 15
    with pytest.warns(UserWarning, match="'no', .* different classes, as are 'yes', 'yes.'"):
        Model("none").fit(TABLE.assign(kind=labels), "kind")
