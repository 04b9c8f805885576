import numpy as np
import pandas as pd
import pytest

from marginlearn import Model
from marginlearn._base.errors import InputError

from samples import fruit


def features(table, *arguments, **keywords):
    return Model("none").fit(table, *arguments, **keywords).info()["features"]


def test_labels_given_as_values_are_not_also_a_feature():
    table = fruit()
    assert features(table, table["kind"]) == features(table, "kind")


def test_an_index_that_was_saved_with_the_table_is_refused(tmp_path):
    fruit(200).sample(60, random_state=0).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"'column 1' .* looks like an ID"):
        features(tmp_path / "a.csv", "kind")


def test_a_declared_kind_overrules_the_guess():
    table = fruit().assign(zip=[10115, 20095, 80331] * 20, serial=range(60))
    found = features(table, "kind", kind={"ZIP": "category", "serial": "number"})
    assert (found["zip"], found["serial"]) == ("category", "number")
    with pytest.raises(InputError, match="Did you mean 'category'"):
        features(table, "kind", kind={"zip": "categry"})


@pytest.mark.parametrize(
    ("cells", "kind", "day"),
    [
        (["13/01/2024", "02/03/2024"], {}, "2024-02-01"),
        (["01/13/2024", "02/03/2024"], {}, "2024-01-02"),
        (["04/01/2024", "02/03/2024"], {"day": "month-first-date"}, "2024-01-02"),
    ],
)
def test_a_model_keeps_the_order_of_day_and_month(cells, kind, day):
    model = Model("none").fit(fruit().assign(day=cells * 30), "kind", kind=kind)
    typed, clear = (model.embed(fruit(3).assign(day=each)) for each in ["01/02/2024", day])
    np.testing.assert_array_equal(typed, clear)


def test_a_row_that_sums_a_few_counts_by_chance_is_no_total():
    table = pd.DataFrame({"y": ["a", "b"] * 10, "n": [0] * 16 + [1, 1, 1, 3]})
    assert features(table, "y") == {"n": "number"}


def test_a_last_row_of_averages_is_refused():
    table = fruit()
    table.loc[60] = ["Average", table["weight"].mean(), table["acidity"].mean(), ""]
    with pytest.raises(InputError, match="looks like totals"):
        features(table, "kind")


def test_a_row_with_nothing_in_it_gives_a_warning():
    model = Model("none").fit(fruit().drop(columns="skin"), "kind")
    with pytest.warns(UserWarning, match="1 row with every feature missing"):
        model.predict(pd.DataFrame({"weight": [900, np.nan], "acidity": [0, np.nan]}))
