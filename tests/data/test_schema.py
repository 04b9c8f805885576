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


def test_an_index_that_was_saved_with_the_table_is_left_out(tmp_path):
    fruit(200).sample(60, random_state=0).to_csv(tmp_path / "a.csv")
    with pytest.warns(UserWarning, match="'column 1' looks like an ID"):
        assert [*features(tmp_path / "a.csv", "kind")] == ["weight", "acidity", "skin"]


def test_one_warning_names_every_column_that_is_left_out_and_its_options():
    random, n = np.random.default_rng(0), 120
    table = fruit(n).assign(
        GuestId=range(n),
        name=[f"Guest number {i} of the long list" for i in range(n)],
        ticket=[f"PC {i * 37}" if i % 4 == 0 else str(1000 + i * 13) for i in range(n)],
        cabin=[f"C{i}" if i % 3 == 0 else "" for i in range(n)],
        check=random.integers(-(2**31), 2**31, n),
        price=np.round(random.lognormal(19, 1, n)),
    )
    with pytest.warns(UserWarning, match="Left out 5 columns") as caught:
        assert [*features(table, "kind")] == ["weight", "acidity", "skin", "price"]
    (message,) = (str(each.message) for each in caught)
    for remedy in ["id='GuestId'", "text='name'", "id='ticket'", "'cabin': 'category'", "'check'"]:
        assert remedy in message


def test_one_refusal_names_every_fault():
    table = fruit().astype(str).assign(day="2024-01-31")
    table.loc[[3, 9], "weight"], table.loc[5, "acidity"] = ["heavy", "?!"], "sour"
    table["id"] = [*map(str, range(len(table)))]
    table.loc[[1, 2], "id"], table.loc[7, "day"] = "", "2024-02-30"
    faults = "rows 1, 2 .*'heavy' in row 3 .*'.!' in row 9.*'sour' in row 5 .*'2024-02-30' in row 7"
    with pytest.raises(InputError, match=faults):
        features(table, "kind", id="id")
    with pytest.raises(InputError, match=r"no column 'wieght'.*no column 'sikn'"):
        features(table, "kind", ignore=["wieght", "sikn"])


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
        (["04.01.2024", "02.03.2024"], {"day": "month-first-date"}, "2024-01-02"),
    ],
)
def test_a_model_keeps_the_order_of_day_and_month(cells, kind, day):
    model = Model("none").fit(fruit().assign(day=cells * 30), "kind", kind=kind)
    typed, clear = (model.embed(fruit(3).assign(day=each)) for each in ["01/02/2024", day])
    np.testing.assert_array_equal(typed, clear)


@pytest.mark.parametrize(
    ("cells", "kind", "day"),
    [
        (["01.02.2024", "02.03.2024"], {}, "2024-02-01"),
        (["01/13/2024", "02/03/2024"], {}, "2024-02-01"),
        (["01.13.2024", "02.03.2024"], {}, "2024-01-02"),
        (["01.02.24", "02.03.24"], {"day": "month-first-date"}, "2024-01-02"),
    ],
)
def test_a_date_with_points_has_the_day_first_unless_told_or_shown(cells, kind, day, tmp_path):
    Model("none").fit(fruit().assign(day=cells * 30), "kind", kind=kind).save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    typed, clear = (model.embed(fruit(3).assign(day=each)) for each in ["01.02.2024", day])
    np.testing.assert_array_equal(typed, clear)


@pytest.mark.filterwarnings("ignore:In the DataFrame, read")
def test_a_model_keeps_its_units(tmp_path):
    table = fruit()
    Model("none").fit(table.assign(weight=table["weight"].map("{} g".format)), "kind").save(
        tmp_path / "m"
    )
    model = Model.load(tmp_path / "m")
    expected = Model("none").fit(table, "kind").embed(fruit(1).assign(weight=900))
    for cell in ["900 g", "900g", 900]:
        np.testing.assert_array_equal(model.embed(fruit(1).assign(weight=cell)), expected)
    with pytest.raises(InputError, match="numeric except for '2 lb'"):
        model.embed(fruit(1).assign(weight="2 lb"))


def test_a_row_that_sums_a_few_counts_by_chance_is_no_total():
    table = pd.DataFrame({"y": ["a", "b"] * 10, "n": [0] * 16 + [1, 1, 1, 3]})
    assert features(table, "y") == {"n": "number"}


def test_a_last_row_of_averages_in_a_frame_is_pointed_out():
    table = fruit()
    table.loc[60] = ["Average", table["weight"].mean(), table["acidity"].mean(), ""]
    with pytest.warns(UserWarning, match="row 60 .* look like totals"):
        features(table, "kind")


def test_a_row_with_nothing_in_it_gives_a_warning():
    model = Model("none").fit(fruit().drop(columns="skin"), "kind")
    with pytest.warns(UserWarning, match="1 row with every feature missing"):
        model.predict(pd.DataFrame({"weight": [900, np.nan], "acidity": [0, np.nan]}))
