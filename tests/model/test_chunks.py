"""A file that is read in chunks gives the answers, warnings and errors of the whole."""

import gzip
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.data import dense_if_narrow, read_chunks, read_table
from marginlearn.data import limits as _limits
from marginlearn.data.formats import libsvm as _libsvm
from marginlearn.data.formats import text as _text

from samples import blobs, draw_shapes, fruit

TABLE = fruit(24, seed=1)
CSV = TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_limits, "CHUNK_ROWS", 5)
    monkeypatch.setattr(_limits, "CHUNK_IMAGES", 2)
    monkeypatch.setattr(_text, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(_libsvm, "_BATCH_CHARACTERS", 400)


@pytest.fixture(scope="module")
def model():
    return Model("covariance").fit(fruit().assign(ref=np.arange(60)), "kind", id="ref")


def saved(content, name="a.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def json_lines(records):
    return saved("".join(f"{json.dumps(record)}\n" for record in records), "a.jsonl")


WRITERS = {
    "a.csv": lambda name: saved(CSV),
    "a.csv.gz": lambda name: saved(gzip.compress(CSV.encode()), name),
    "a.jsonl": lambda name: json_lines(TABLE.to_dict("records")),
    "a.parquet": lambda name: TABLE.to_parquet(name, row_group_size=7),
    "a.xlsx": lambda name: TABLE.to_excel(name, index=False),
}


@pytest.mark.parametrize(("name", "size"), [*((name, 5) for name in WRITERS), ("a.csv", 1)])
def test_every_format_gives_the_answers_of_the_table_in_memory(model, name, size, monkeypatch):
    monkeypatch.setattr(_limits, "CHUNK_ROWS", size)
    WRITERS[name](name)
    assert max(len(chunk.frame) for chunk in read_chunks(name, {})) == size
    for ask in [lambda data: model.predict(data, reject=0.3), model.search, model.cluster]:
        pd.testing.assert_frame_equal(ask(name), ask(TABLE), rtol=1e-12)
    np.testing.assert_allclose(model.embed(name), model.embed(TABLE), rtol=1e-12)


@pytest.mark.parametrize("order", "CF")
def test_a_numpy_file_is_read_in_order_and_its_rows_are_counted_on(order):
    X, y = blobs(24)
    model = Model("none").fit(X, y, set={"n_neighbors": 1})
    np.save("x.npy", np.asarray(X, order=order))
    np.testing.assert_allclose(model.embed("x.npy"), X)
    assert model.predict("x.npy").iloc[:, :2].to_numpy().tolist() == [*map(list, enumerate(y))]
    X[17, 1] = np.inf
    with pytest.raises(InputError, match="row 17 of the array"):
        model.predict(X)


def test_a_folder_gives_the_answers_of_a_list_of_its_images():
    model = Model("none", "pixels").fit(folder := draw_shapes("shapes", 3))
    found = model.search(folder, k=1)
    assert found["query"].tolist() == found["id"].tolist()
    np.testing.assert_array_equal(model.embed(folder), model.embed(sorted(folder.glob("*/*"))))


def test_libsvm_columns_that_come_late_are_zero_before():
    X, y = blobs(24)
    X[:13, 0], X[:7, 2] = 0, 0
    dump_svmlight_file(X, y, "a.libsvm")
    np.testing.assert_allclose(
        dense_if_narrow(read_table("a.libsvm", {}), False).frame[[*"0123"]], X
    )
    model = Model("none").fit(pd.DataFrame(X[:, :3]), y)  # so that index 3 hints at a base of 1
    np.testing.assert_allclose(model.embed("a.libsvm"), model.embed(pd.DataFrame(X)))


def test_parquet_keeps_a_counting_index_and_categories_that_differ_by_row_group():
    table = TABLE.astype({"kind": "category"}).set_axis(pd.RangeIndex(100, 148, 2, name="ref"))
    table.to_parquet("a.parquet", row_group_size=2)
    frame = read_table("a.parquet", {}).frame.reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, table.reset_index().astype({"ref": "Int64"}))


@given(
    st.lists(st.text(st.sampled_from('a,"\r\né😀'), max_size=9), min_size=1, max_size=30),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_no_boundary_cuts_a_character_a_line_ending_or_a_quoted_cell(cells, encoding, ending):
    rows = ['{},"{}"'.format(n, cell.replace('"', '""')) for n, cell in enumerate(cells)]
    frame = read_table(
        saved(ending.join(["n,x", *rows]).encode(encoding)),
        {"sep": ",", "quote": '"', "header_row": 1},
    ).frame
    assert frame["x"].to_dict() == dict(enumerate(cells, 2))


def test_the_first_letter_beyond_ascii_settles_the_encoding_however_late_it_comes():
    text = "n,x\n" + "1,plain\n" * 100 + "2,pêche\n"
    assert read_table(saved(text), {}).frame["x"].iloc[-1] == "pêche"
    with pytest.warns(UserWarning, match="cp1252"):
        assert read_table(saved(text.encode("cp1252")), {}).frame["x"].iloc[-1] == "pêche"
    with pytest.raises(InputError, match=r"Line 204 .* as utf-8 .*file's encoding"):
        read_table(saved(text.encode() + text.encode("cp1252")), {})


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_read_like_a_file(model):
    os.mkfifo("a.csv")
    (writer := threading.Thread(target=saved, args=[CSV], daemon=True)).start()
    pd.testing.assert_frame_equal(model.predict("a.csv"), model.predict(TABLE))
    writer.join()


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("plum,3", "Row 26 .* has 2 cells"),
        ("plum,n/a yet,1,rough", "numeric except for 'n/a yet' in row 26"),
        ('"plum,1,1,rough', "Line 26 .* stray quotation mark"),
    ],
)
@pytest.mark.parametrize("size", [5, 24])
def test_a_late_fault_is_named_by_its_row(model, last, message, size, monkeypatch):
    monkeypatch.setattr(_limits, "CHUNK_ROWS", size)
    with pytest.raises(InputError, match=message):
        model.predict(saved(CSV + last))


@pytest.mark.parametrize(
    "last", ["Total,1,1,", f",{TABLE['weight'].sum()},{TABLE['acidity'].sum()},"]
)
@pytest.mark.parametrize("size", [5, 24])
def test_a_total_of_all_chunks_is_left_out(model, last, size, monkeypatch):
    monkeypatch.setattr(_limits, "CHUNK_ROWS", size)
    with pytest.warns(UserWarning, match="Skipped row 26 .* totals"):
        pd.testing.assert_frame_equal(model.predict(saved(CSV + last)), model.predict(TABLE))


def test_a_class_called_total_is_no_total_if_an_earlier_chunk_has_it(model):
    table = TABLE.assign(kind=["Total", *"a" * 22, "Total"])
    assert len(model.predict(saved(table.to_csv(index=False)))) == 24


@pytest.mark.parametrize("telling", [0, 23])
def test_one_cell_anywhere_shows_that_points_mark_decimals(model, telling):
    table = TABLE.assign(weight=1.125, acidity=1)
    with pytest.raises(InputError, match=r"row 2 .* could mark decimals or thousands"):
        model.embed(saved(table.to_csv(index=False, sep=";")))
    table.loc[telling, "weight"] = 0.5
    embedded = model.embed(saved(table.to_csv(index=False, sep=";")))
    np.testing.assert_allclose(embedded, model.embed(table))


def test_one_cell_anywhere_shows_the_order_of_day_and_month(monkeypatch):
    model = Model("none").fit(fruit().assign(day=pd.date_range("2024", periods=60)), "kind")

    def embed(telling):
        cells = [telling.get(row, "01/02/2024") for row in range(24)]
        return model.embed(saved(TABLE.assign(day=cells).to_csv(index=False)))

    expected = model.embed(TABLE.assign(day="2024-02-01"))[1:-1]
    for row in [0, 23]:
        np.testing.assert_array_equal(embed({row: "13/02/2024"})[1:-1], expected)
    for telling in [{}, {0: "13/02/2024", 23: "02/13/2024"}]:
        with pytest.raises(InputError, match="names no single day"):
            embed(telling)
    monkeypatch.setattr(_limits, "HELD_CELLS", 50)
    with pytest.raises(InputError, match=r"row 2 .* names no single day"):
        embed({23: "13/02/2024"})


def test_a_json_key_is_lacking_only_if_no_row_has_it(model):
    table = TABLE.assign(acidity=TABLE["acidity"].where(TABLE.index == 12))
    records = [row.dropna().to_dict() for _, row in table.iterrows()]
    np.testing.assert_allclose(model.embed(json_lines(records)), model.embed(table))
    with pytest.raises(InputError, match="lacks the column 'acidity'"):
        model.embed(json_lines(records[:12]))


def test_json_ids_keep_one_type(model):
    def ids(cells):
        rows = zip(TABLE.to_dict("records"), cells, strict=True)
        name = json_lines(row | ({"ref": id} if id else {}) for row, id in rows)
        return model.predict(name)["id"]

    assert ids(["a", *range(1, 24)]).tolist() == ["a", *map(str, range(1, 24))]
    with pytest.raises(InputError, match="ids change their type at or after row 21"):
        ids([*range(1, 24), "a"])
    with pytest.raises(InputError, match="id is empty in row 1 "):
        ids([None] * 5 + [*range(1, 20)])


def test_warnings_come_once_and_speak_of_the_whole_file():
    model = Model("none").fit(fruit(), "kind")
    table = TABLE.copy()
    table.loc[[1, 20], "skin"], table.loc[[7, 22], ["weight", "acidity", "skin"]] = ["y", "x"], None
    with pytest.warns(UserWarning, match="never saw|missing") as caught:
        model.predict(saved(table.to_csv(index=False)))
    new, blank = (str(each.message) for each in caught)
    assert new.endswith("unknown: '', 'x', 'y'.")
    assert "2 rows with every feature missing, such as row 9 " in blank
