"""A table gives the same items however it was saved, or else a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn._base.errors import InputError
from marginlearn.data.columns.cells import parse_numbers
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.formats.reading import read_table

from samples import fruit

FRUIT = fruit()
CSV = FRUIT.to_csv(index=False)


def read(path, **options):
    table = read_table(path, options)
    schema = Schema.infer(table, label="kind", id=None, group=None, ignore=[])
    items = schema.read_items(table).rename(columns=str.lower)
    return items.assign(kind=table.frame[schema.label].str.strip().to_numpy())[FRUIT.columns]


def save(folder, content, name="fruit.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


SAME = {
    "tabs": (CSV.replace(",", "\t"), {}),
    "bars": (CSV.replace(",", "|"), {}),
    "spaces after commas": (CSV.replace(",", ", "), {}),
    "old Mac line ends": (CSV.replace("\n", "\r"), {}),
    "all quoted": (FRUIT.to_csv(index=False, quoting=1), {}),
    "trailing commas": (CSV.replace("\n", ",\n"), {}),
    "mixed case in a category": (CSV.replace("smooth", "Smooth ", 7), {}),
    "typographic minus": (CSV.replace("-", "\N{MINUS SIGN}"), {}),
}


@pytest.mark.parametrize("way", SAME)
def test_a_text_file_gives_the_clean_result(way, tmp_path):
    content, options = SAME[way]
    pd.testing.assert_frame_equal(read(save(tmp_path, content), **options), FRUIT)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tsv", lambda path: FRUIT.to_csv(path, sep="\t", index=False)),
        ("A.CSV", lambda path: path.write_bytes(CSV.encode())),
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(CSV.encode()))),
        ("a.parquet", FRUIT.to_parquet),
        ("index.parquet", FRUIT.set_index("kind").to_parquet),
        ("a.xlsx", lambda path: FRUIT.to_excel(path, index=False)),
        ("offset.xlsx", lambda path: FRUIT.to_excel(path, index=False, startrow=2, startcol=1)),
    ],
)
def test_every_format_gives_the_clean_result(name, write, tmp_path):
    write(tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), FRUIT)


@pytest.mark.parametrize("word", ["敌簿拒蓝敌", "яблоко", "37 ℃ 😀"])
def test_utf8_is_never_taken_for_another_encoding(word, tmp_path):
    assert read(save(tmp_path, CSV.replace("pêche", word)))["kind"][1] == word


def test_a_workbook_of_several_sheets_says_which_was_read(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        fruit(seed=1).to_excel(book, sheet_name="old", index=False)
        FRUIT.to_excel(book, sheet_name="new", index=False)
    with pytest.warns(UserWarning, match="Read sheet 'old'.*sheet= for 'new'"):
        read(path)
    pd.testing.assert_frame_equal(read(path, sheet="new"), FRUIT)
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read(path, sheet="nev")


REFUSED = {
    "units row": (CSV.replace("skin\n", "skin\n,g,pH,\n"), "numeric except for 'g' in row 2"),
    "repeated header": (CSV + CSV, "numeric except for 'weight' in row 62"),
    "short row": (CSV + "plum,3\n", "Row 62 .* has 2 cells, but the header in row 1 has 4"),
    "long row": (CSV + "plum,3,4,rough,5\n", "Row 62 .* has 5 cells"),
    "open quote": (CSV.replace("plum", '"plum', 1), "Line 4 .* stray quotation mark"),
    "repeated name": (CSV.replace("acidity", "weight"), "more than one column named 'weight'"),
    "another separator": (CSV.replace(",", " "), "single column.*separator to sep"),
    "header alone": (CSV.splitlines()[0], "no rows of data"),
    "NUL": (CSV.replace("plum", "pl\0um"), "NUL characters"),
    "empty": ("", "no rows of data"),
}


@pytest.mark.parametrize("way", REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_the_remedy(way, tmp_path):
    content, message = REFUSED[way]
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.docx"])
def test_a_file_that_is_not_what_its_name_says_points_to_the_option(name, tmp_path):
    with pytest.raises(InputError, match="format="):
        read(save(tmp_path, CSV, name))


@given(st.text("+-.e1 _xdfinat(),", max_size=5) | st.sampled_from(["0x1p3", "1_0", "1f", "inf"]))
def test_a_cell_is_read_alike_beside_plain_numbers_and_beside_missing_ones(cell):
    plain, gaps = (
        parse_numbers(read_table(pd.DataFrame({"x": [cell, other]}), {}), "x")
        for other in ["1", "n/a"]
    )
    np.testing.assert_equal((plain.values[0], plain.stray[0]), (gaps.values[0], gaps.stray[0]))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_numbers_are_read_to_the_last_bit(numbers):
    table = read_table(pd.DataFrame({"x": [repr(number) for number in [*numbers, 0.0]]}), {})
    items = Schema({"x": "number"}, None, None, None).read_items(table)
    assert items["x"].tolist()[:-1] == numbers
