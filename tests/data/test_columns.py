import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from marginlearn._base.errors import InputError
from marginlearn.data.columns.kinds import infer_kind
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.data.formats.reading import read_table

from samples import fruit

PRICES = [f"{1.5 * number}" for number in range(59)]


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
    ],
)
def test_a_column_is_taken_for_what_it_holds(cells, kind):
    assert kind_of(cells) == kind


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*PRICES, "n/a yet"], "numeric except for 'n/a yet' in row 59 .* ignore='x'"),
        (["0", "1"] * 30 + ["l"], "numeric except for 'l'"),
        ([*PRICES, "inf"], "numeric except for 'inf'"),
        ([1.5, 2.5, np.inf], "numeric except for 'inf'"),
        ([*PRICES, "1e999"], "numeric except for '1e999'"),
        (["$5.00", "$7.50"] * 30, r"signs or units, such as '\$5.00'"),
        (["5%", "10%"] * 30, "signs or units"),
        ([f"{price} kg" for price in PRICES] * 3, "signs or units"),
        (["01/02/2024", "02/02/2024"] * 30, "'01/02/2024' in row 0 .* YYYY-MM-DD"),
        (["13/02/2024", "02/13/2024"] * 30, "names no single day"),
        (["13/02/24", "14/02/24"] * 30, "names no single day"),
        (["2024-02-30", "2024-02-01"], "'2024-02-30' in row 0"),
        ([f"order-{number}" for number in range(60)], "looks like an ID .* id='x'"),
        (np.arange(100, 160), "looks like an ID"),
        ([f"town {number}" for number in range(1001)] * 3, "1,001 categories, and the limit is"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        kind_of(cells)


def test_distinct_whole_numbers_are_an_id_only_if_they_look_like_one():
    salaries = np.random.default_rng(0).choice(90_000, 60, replace=False)
    assert kind_of(salaries, "salary") == kind_of(salaries, "paid") == "number"
    with pytest.raises(InputError, match="looks like an ID"):
        kind_of(salaries, "customerId")
    with pytest.warns(UserWarning, match="looks like an ID"):
        kind_of(np.repeat(salaries, 2), "customer_id")


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"],
)
@pytest.mark.parametrize("time", ["", " 12:00"])
def test_dates_become_days_in_any_clear_spelling(spelling, time):
    cells = [*pd.to_datetime(["1970-01-02", "1970-01-31"]).strftime(spelling + time), "NA"]
    table = read_table(pd.DataFrame({"day": cells}), {})
    days = Schema({"day": infer_kind(table, "day")}, None, None, None).read_items(table)["day"]
    np.testing.assert_array_equal(days - 0.5 * bool(time), [1, 30, np.nan])


def test_encoding_equals_scikit_learns_with_the_mean_for_a_missing_number():
    items = fruit().drop(columns="kind")
    items.loc[::7, "weight"] = np.nan
    numbers = np.nan_to_num(StandardScaler().fit_transform(items[["weight", "acidity"]]))
    expected = np.hstack(
        [numbers, OneHotEncoder(sparse_output=False).fit_transform(items[["skin"]])]
    )
    np.testing.assert_allclose(TableEncoder.fit(items, standardize=True).transform(items), expected)


def test_a_constant_column_and_a_new_category_favour_no_neighbour():
    encoder = TableEncoder.fit(pd.DataFrame({"x": [0.1] * 3, "c": list("aab")}), standardize=True)
    assert encoder.transform(pd.DataFrame({"x": [5.0], "c": ["z"]})).tolist() == [[0, 0, 0]]
