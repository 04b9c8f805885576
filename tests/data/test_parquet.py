from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.arrow import arrow_frame
from marginlearn.data.formats.parquet import is_parquet_folder, parquet_frames

BIG = 2**60
LONG_TEXT = "a" * 2**20


def save(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path, **options)
    return path


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def read(path):
    return cells(pd.concat(parquet_frames(path)))


def repeated(text, n_rows):
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), [text])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([BIG + 1, BIG + 2, None], pa.int64()),
        ([2**64 - 1, 2**64 - 2, None], pa.uint64()),
        ([Decimal(10**30 + 1), Decimal(10**30 + 2), None], pa.decimal128(38)),
        ([True, False, None], pa.bool_()),
        ([BIG + 1, BIG + 2, None], pa.dictionary(pa.int32(), pa.int64())),
        (["a", "b", None], pa.dictionary(pa.int8(), pa.string())),
        (["a", "b", None], pa.large_string()),
    ],
)
def test_values_stay_exact_beside_a_null_in_any_chunk(values, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 2)
    column = pa.array(values, kind)
    first, second = parquet_frames(save(tmp_path / "a.parquet", {"x": column}))
    assert (first["x"].dtype.name, [*first.index, *second.index]) == (
        second["x"].dtype.name,
        [1, 2, 3],
    )
    assert cells(first)["x"] + cells(second)["x"] == values
    assert cells(arrow_frame(pa.record_batch({"x": column}))) == {"x": values}


def test_structs_flatten_and_bytes_that_are_text_become_text(tmp_path):
    table = {
        "user": [{"id": BIG + 1, "home": {"town": "Ur"}}, None],
        "name": ["é".encode(), None],
        "mixed": [b"a", b"\xff"],
    }
    assert read(save(tmp_path / "a.parquet", table)) == {
        "user.id": [BIG + 1, None],
        "user.home.town": ["Ur", None],
        "name": ["é", None],
        "mixed": ["a", b"\xff"],
    }


@pytest.mark.parametrize("through_file", [False, True])
def test_the_types_of_polars_are_read(through_file, tmp_path):
    values = {"text": ["a", None], "kind": ["b", None], "size": ["S", "L"], "raw": [b"c", None]}
    vectors = {"array": [[1.0, 2.0], None], "list": [[1.0, 2.0], None]}
    types = {"kind": pl.Categorical, "size": pl.Enum(["S", "L"]), "array": pl.Array(pl.Float32, 2)}
    table = pl.DataFrame(values | vectors, schema_overrides=types)
    table.write_parquet(path := tmp_path / "a.parquet")
    frame = next(parquet_frames(path)) if through_file else arrow_frame(pa.table(table))
    assert cells(frame[list(values)]) == values | {"raw": ["c", None]}
    assert frame.dtypes.map(str).tolist()[:4] == ["str", "category", "category", "str"]
    assert [frame[name].iloc[0].tolist() for name in vectors] == [[1, 2]] * 2
    assert frame.iloc[1][list(vectors)].isna().all()


def test_a_polars_column_of_lists_of_text_is_read():
    assert list(arrow_frame(pa.table(pl.DataFrame({"tags": [["a", "b"]]})))["tags"][0]) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([7, 3, 5]), {}),
        (pd.Index([7, 3, 5], name="id"), {"id": [7, 3, 5]}),
        (pd.RangeIndex(10, 16, 2, name="id"), {"id": [10, 12, 14]}),
    ],
)
def test_a_named_index_is_the_first_column(index, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 2)
    months = list(pd.period_range("2024-01", periods=3, freq="M"))
    pd.DataFrame({"x": months}, index).to_parquet(path := tmp_path / "a.parquet")
    assert list(read(path).items()) == [*expected.items(), ("x", months)]


def test_parts_are_read_in_natural_order_whatever_their_columns_order_and_types(tmp_path):
    save(tmp_path / "part.10.parquet", {"x": [2.5], "id": ["b7"], "kind": [None]})
    save(tmp_path / "part.2.parquet", {"id": [BIG + 1], "kind": repeated("a", 1), "x": [1]})
    save(tmp_path / "part.3.parquet", {"x": pa.array([], pa.int8())})
    save(tmp_path / "part.4.parquet", {"x": [2], "id": [4], "kind": ["b"]})
    for name in ["_SUCCESS", "_metadata", ".part.2.parquet.crc", "notes", "_temporary/a.parquet"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("")
    assert is_parquet_folder(tmp_path)
    expected = {"id": [str(BIG + 1), "4", "b7"], "kind": ["a", "b", None], "x": [1, 2, 2.5]}
    assert read(tmp_path) == expected
    assert pd.concat(parquet_frames(tmp_path)).index.tolist() == [1, 2, 3]


def test_partitions_give_columns_as_they_were_written(tmp_path):
    table = {"x": [1, 2, 3], "n": [2, 10, 11], "zip": ["007", "1", "2"], "at": ["a/b c", None, "é"]}
    parquet.write_to_dataset(pa.table(table), tmp_path, ["n", "zip", "at"])
    assert read(tmp_path) == table


def test_parts_that_may_not_be_one_table_give_a_warning(tmp_path):
    save(tmp_path / "test.parquet", {"x": [1]})
    save(tmp_path / "train.parquet", {"x": [2], "y": [3]})
    with pytest.warns(UserWarning, match="lack 'y'"), pytest.warns(match="'test', 'train' as one"):
        assert read(tmp_path) == {"x": [1, 2], "y": [None, 3]}


def test_a_delta_table_is_refused(tmp_path):
    save(tmp_path / "_delta_log" / "a.parquet", {"x": [1]})
    with pytest.raises(InputError, match="deleted rows"):
        read(tmp_path)


@pytest.mark.parametrize("names", [["a.png"], ["a.txt", "b.txt"]])
def test_a_folder_of_items_with_a_table_about_them_is_no_folder_of_parts(names, tmp_path):
    assert not is_parquet_folder(tmp_path)
    assert not is_parquet_folder(save(tmp_path / "metadata.parquet", {"x": [1]}))
    for name in names:
        (tmp_path / name).touch()
    assert not is_parquet_folder(tmp_path)


EXPANDING = {
    "rows": (lambda: pa.nulls(2**24 + 1), "16,777,216 rows"),
    "text": (lambda: repeated(LONG_TEXT, 2000), "bytes of text"),
    "texts": (lambda: pa.ListArray.from_arrays([0, 2000], repeated(LONG_TEXT, 2000)), "of text"),
    "list": (lambda: pa.ListArray.from_arrays([0, 2**24], pa.nulls(2**24)), "10,000,000 values"),
}


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("way", EXPANDING)
def test_a_small_file_that_expands_enormously_is_refused(way, store_schema, tmp_path):
    make, message = EXPANDING[way]
    options = {"compression": "zstd", "write_statistics": False, "store_schema": store_schema}
    with pytest.raises(InputError, match=message):
        next(parquet_frames(save(tmp_path / "a.parquet", {"x": make()}, **options)))


def test_one_long_text_among_short_ones_is_read(tmp_path):
    texts = ["b"] * 2000 + [LONG_TEXT]
    assert read(save(tmp_path / "a.parquet", {"x": texts}, compression="zstd")) == {"x": texts}


@pytest.mark.slow
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_large_table_of_nearly_constant_columns_is_not_refused(use_dictionary, tmp_path):
    n_rows = 500_000
    table = dict.fromkeys(map(str, range(200)), pa.array(np.zeros(n_rows)))
    table |= dict.fromkeys("abcdefghij", pa.repeat("a constant remark " * 4, n_rows))
    table["label"] = np.random.default_rng(0).integers(2, size=n_rows)
    path = save(tmp_path / "a.parquet", table, compression="zstd", use_dictionary=use_dictionary)
    assert next(parquet_frames(path)).shape == (limits.CHUNK_ROWS, 211)
