"""A number is read as its writer meant it, or refused if it could mean two things."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn._base.errors import InputError
from marginlearn.data import ItemReader, Schema, Table, read_items, read_table
from marginlearn.data.columns.numbers import parse_numbers


def read(*columns, separator=",", decimal=None):
    """Return the first column's numbers, and all that is said of them."""
    frame = pd.DataFrame({f"c{n}": cells for n, cells in enumerate(columns)})
    table = Table(frame, "a.csv", decimal, separator=separator)
    with warnings.catch_warnings(record=True, action="always") as caught:
        items = read_items(Schema.infer(table, kinds=dict.fromkeys(frame, "number")), table)
    return items["c0"].tolist(), [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1461,44", "7"], [1461.44, 7]),
        (["1,461.44", "1,461"], [1461.44, 1461]),
        (["1.461,44", "1.461"], [1461.44, 1461]),
        (["0,125", "1,461"], [0.125, 1.461]),
        (["1,461,000", "1,461"], [1461000, 1461]),
        (["12,34,567", "1"], [1234567, 1]),
        (["1 461,44", "1\xa0461"], [1461.44, 1461]),
        (["1'461.44", "1\u2019461"], [1461.44, 1461]),
        (["$1461.44", "-$2", "$-3", "($4)", "$(5)", "6"], [1461.44, -2, -3, -4, -5, 6]),
        (["1461,44 €", "0"], [1461.44, 0]),
        (["$  1,200.00 ", " $-   "], [1200, 0]),
        (["USD 5", "USD 7.5"], [5, 7.5]),
        (["12.5%", "0", "50 %"], [0.125, 0, 0.5]),
        (["(1.5)", "2.5-", "'-3"], [-1.5, -2.5, -3]),
        (["\uff11\uff12\uff0e\uff15"], [12.5]),
        (["3 m²", "4.5m²"], [3, 4.5]),
    ],
)
def test_a_spelling_with_one_reading_is_read_and_told_of_in_one_line(cells, numbers):
    found, said = read(cells)
    assert found == numbers
    assert len(said) == 1
    assert f"read {cells[0]!r} as" in said[0]


@pytest.mark.parametrize(
    "cell", ["1,2,3", "12 34", "1,23.4", "--1", "(1", "-(1)", "$1€", "1-2", "10²", "½", "1e999"]
)
def test_anything_else_is_stray(cell):
    with pytest.raises(InputError, match="numeric except for"):
        read([cell, "1", "2"])


@pytest.mark.parametrize(
    ("columns", "separator"),
    [
        ([["1,461", "7"]], ","),
        ([["1,461", "7"]], ";"),
        ([["1.461", "7"]], ";"),
        ([["1,461", "7"], ["0.5", "1"], ["0,5", "1"]], "\t"),
        ([["1.461", "0,5"]], None),  # A workbook's own numbers have points.
    ],
)
def test_a_mark_that_nothing_settles_is_refused_until_an_option_does(columns, separator):
    with pytest.raises(InputError, match="could mark decimals or thousands"):
        read(*columns, separator=separator)
    mark = columns[0][0][1]
    assert read(columns[0][:1], separator=separator, decimal=mark) == ([1.461], [])
    assert read(columns[0][:1], separator=separator, decimal=".,"[mark == "."]) == ([1461], [])


@pytest.mark.parametrize(
    ("cell", "other", "separator", "number"),
    [
        ("1,461", "0.5", ",", 1461),
        ("1,461", "0,5", ";", 1.461),
        ("1.461", "0,5", ";", 1461),
        ("1.461", "0.5", ";", 1.461),
    ],
)
def test_the_other_numeric_columns_settle_a_mark(cell, other, separator, number):
    found, said = read([cell], [other], separator=separator)
    assert found == [number]
    assert f"'{cell}' as {number} in column 'c0'" in said[0]


@pytest.mark.parametrize(
    ("trained", "cell", "number"),
    [("1.234,25", "1.234", 1234), ("$1,234.50", "$1,234", 1234), ("5%", "50", 50)],
)
def test_the_training_rows_settle_a_mark_or_show_a_missing_percent_sign(trained, cell, number):
    first, later = (
        Table(pd.DataFrame({"x": [c]}), "a.tsv", separator="\t") for c in (trained, cell)
    )
    with pytest.warns(UserWarning, match=f" as {number} (in|and not as a percentage)"):
        assert read_items(Schema.infer(first), later)["x"].tolist() == [number]


def test_a_mark_that_a_later_chunk_disproves_is_refused():
    reader = ItemReader(Schema({"x": "number"}))
    first, later = (
        Table(pd.DataFrame({"x": [c]}), "a.tsv", separator="\t") for c in ("1.234", "0,5")
    )
    assert reader.read(first)["x"].tolist() == [1.234]
    with pytest.raises(InputError, match="seems to change"):
        reader.read(later)


def test_plain_numbers_and_errors_of_a_spreadsheet_need_no_word():
    found, said = read(["1.461", "\N{MINUS SIGN}2", "#DIV/0!", "\\N", ""])
    np.testing.assert_equal((found, said), ([1.461, -2, np.nan, np.nan, np.nan], []))


def test_an_option_wins_over_what_the_cells_suggest():
    with pytest.raises(InputError, match=r"numeric except for '3\.5'"):
        read(["3.5"], decimal=",")


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=9),
    st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_amounts_are_read_back_in_any_countrys_spelling(cents, marks, form):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    cells = [form.format(f"{each / 100:,.2f}".translate(spelling)) for each in cents]
    assert read(cells, separator=";")[0] == [each / 100 for each in cents]


@given(st.text("+-.e1 _xdfinat(),", max_size=5) | st.sampled_from(["0x1p3", "1_0", "1f", "inf"]))
def test_a_cell_is_read_alike_beside_plain_numbers_and_beside_missing_ones(cell):
    plain, gaps = (
        parse_numbers(read_table(pd.DataFrame({"x": [cell, other]}), {}), "x", "")
        for other in ["1", "n/a"]
    )
    np.testing.assert_equal(
        (plain.values[0], plain.is_stray[0]), (gaps.values[0], gaps.is_stray[0])
    )


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_numbers_are_read_to_the_last_bit(numbers):
    for last in ["0", "n/a"]:
        assert read([*map(repr, numbers), last])[0][:-1] == numbers
