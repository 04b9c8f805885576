import numpy as np
import pandas as pd
import pytest

from marginlearn._base.errors import InputError
from marginlearn.data import read_items, read_table
from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.kinds import Kind, infer_kind
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.encoders.table import TableEncoder

PRICES = [f"{1.5 * number}" for number in range(59)]


def read(cells, name="x"):
    table = read_table(pd.DataFrame({name: cells}), {})
    return read_items(Schema.infer(table), table)[name]


def kind_of(cells, name="x"):
    return infer_kind(read_table(pd.DataFrame({name: cells}), {}), name)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (PRICES, "number"),
        ([*PRICES, "", "NA", "n/a", "?", "NULL", "-", None], "number"),
        (["1e-3", "+2", ".5", "7."], "number"),
        (["red", "green", "NA"] * 20, "category"),
        (["2", "3", "4", "5more"] * 15, "category"),
        ([True, False] * 30, "category"),
        (pd.Categorical([1, 2, 3] * 20), "category"),
        (["2024-01-31", "2024-02-01T10:00", ""], "date"),
        (pd.date_range("2024-01-01", periods=30), "date"),
        (["", None], None),
        (["$5.00", "$7.50"] * 30, "number"),
        ([f"{price} kg" for price in PRICES], "number"),
        ([["red", "ripe"], []] * 30, None),
        (["2WD", "4WD"] * 30, "category"),
        ([f"{row}{seat}" for row in range(1, 20) for seat in "ABC"] * 2, "category"),
        ([f"town {number}" for number in range(2599)] * 3, "category"),
        (["[1. 2. 3.]", "[ 1e-3 -2\n 4 ]"], "vector"),
        ([f"order-{number}" for number in range(60)], None),
        (np.arange(100, 160), None),
        (np.random.default_rng(0).integers(0, 2**63, 60), None),
        (np.random.default_rng(0).integers(1.6e9, 1.7e9, 60), "number"),
        ([f"a long review of the product number {n % 150}" for n in range(600)], None),
    ],
)
def test_a_column_is_taken_for_what_it_holds(cells, kind):
    assert kind_of(cells).name == kind


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*PRICES, "n/a yet"], "numeric except for 'n/a yet' in row 59 .* ignore="),
        (["0", "1"] * 30 + ["l"], "numeric except for 'l'"),
        ([*PRICES, "inf"], "numeric except for 'inf'"),
        ([1.5, 2.5, np.inf], "numeric except for 'inf'"),
        ([*PRICES, "1e999"], "numeric except for '1e999'"),
        ([f"${price}" for price in PRICES] + ["€3"], "numeric except for '€3'"),
        ([f"{price}%" for price in PRICES] + ["3"], "numeric except for '3'"),
        ([*PRICES, "1.2k"], "numeric except for '1.2k'"),
        ([*PRICES, *(f"<{n}" for n in range(20))], "numeric except for '<0'"),
        (["[1. 2. ... 8. 9.]"] * 3, "NumPy cut short"),
        (["2024-13-02", "2024-02-01"], "'2024-13-02' in row 0"),
        (["2024-01-02 10:00 EST", "2024-02-01"], "'2024-01-02 10:00 EST' in row 0"),
        (["01/02/2024", "02/02/2024"] * 30, "'01/02/2024' in row 0 .* YYYY-MM-DD"),
        (["13/02/2024", "02/13/2024"] * 30, "names no single day"),
        (["13/02/24", "14/02/24"] * 30, "names no single day"),
        (["2024-02-30", "2024-02-01"], "'2024-02-30' in row 0"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_distinct_whole_numbers_are_an_id_only_if_they_look_like_one():
    salaries = np.random.default_rng(0).choice(90_000, 60, replace=False)
    assert kind_of(salaries, "salary") == kind_of(salaries, "paid") == Kind("number")
    assert kind_of(salaries, "customerId").name is None
    assert "group='customer_id'" in kind_of(np.repeat(salaries, 2), "customer_id").doubt
    doubtful = kind_of(np.repeat(salaries, 2), "page number")
    assert (doubtful.name, "looks like an ID" in doubtful.doubt) == ("number", True)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%a, %d-%b-%Y",
    ],
)
@pytest.mark.parametrize("time", ["", " 12:00", " 12:00:00 PM", "T13:00+01:00"])
def test_dates_become_days_in_any_clear_spelling(spelling, time):
    cells = [*pd.to_datetime(["1970-01-02", "1970-01-31"]).strftime(spelling + time), "NA"]
    np.testing.assert_array_equal(read(cells) - 0.5 * bool(time), [1, 30, np.nan])


@pytest.mark.parametrize(
    "spell", [str, repr, lambda row: str([*row]), lambda row: str(row.tolist())]
)
def test_vectors_are_read_as_numpy_and_python_print_them(spell):
    rows = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    np.testing.assert_allclose(np.stack(read([*map(spell, rows)])), rows, atol=1e-7)


def test_a_missing_cell_of_any_type_is_blank_text():
    cells = pd.Series(["a", None, np.nan, pd.NA, pd.NaT], dtype=object)
    assert column_text(cells).tolist() == ["a", "", "", "", ""]


def test_a_constant_column_and_a_new_category_favour_no_neighbour():
    encoder = TableEncoder.fit(pd.DataFrame({"x": [0.1] * 3, "c": list("aab")}), standardize=True)
    assert encoder.transform(pd.DataFrame({"x": [5.0], "c": ["z"]})).tolist() == [[0, 0, 0]]
