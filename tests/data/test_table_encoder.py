import numpy as np
import pandas as pd
import pytest
from sklearn.impute import MissingIndicator
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from marginlearn import Model
from marginlearn.data.encoders import table as _table
from marginlearn.data.encoders.table import TableEncoder

from samples import blobs, fruit


def test_encoding_equals_scikit_learns_with_the_mean_and_an_indicator_for_a_blank():
    items = fruit()[["weight", "acidity", "skin"]]
    items.loc[::7, "weight"] = np.nan
    numbers = np.nan_to_num(StandardScaler().fit_transform(items[["weight", "acidity"]]))
    blanks = MissingIndicator().fit_transform(items[["weight", "acidity"]])
    skins = OneHotEncoder(sparse_output=False).fit_transform(items[["skin"]])
    found = TableEncoder.fit(items, standardize=True).transform(items)
    np.testing.assert_allclose(found, np.hstack([numbers[:, :1], blanks, numbers[:, 1:], skins]))


def test_a_constant_column_a_new_category_and_a_first_blank_favour_no_neighbour():
    encoder = TableEncoder.fit(pd.DataFrame({"x": [0.1] * 3, "c": list("aab")}), standardize=True)
    new = pd.DataFrame({"x": [5.0, np.nan], "c": ["z", "z"]})
    assert encoder.transform(new).tolist() == [[0, 0, 0]] * 2


def test_a_blank_in_an_array_is_marked_in_its_columns_own_unit():
    X = (1000 * blobs(30, 2)[0]).astype(np.float32)
    X[0, 1] = np.nan
    items = pd.DataFrame(X, columns=["0", "1"])
    found = TableEncoder.fit(items, standardize=False).transform(items)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found[0, 1:], [np.nanmean(X[:, 1]), np.nanstd(X[:, 1])], rtol=1e-4)
    np.testing.assert_array_equal(found[1:], np.pad(X[1:], [(0, 0), (0, 1)]))


def test_a_model_learns_from_being_missing():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "y": ["paid", "unpaid"] * 100})
    table.loc[table["y"] == "unpaid", "x"] = np.nan
    table["noise"] = random.normal(size=200)
    model = Model("logistic").fit(table[:150], "y", test=table[150:])
    assert model.info()["test"]["model"]["accuracy"] == 1


def test_a_thousand_categories_each_keep_their_column():
    items = pd.DataFrame({"c": [f"c{number}" for number in range(1000)]})
    expected = OneHotEncoder(sparse_output=False).fit_transform(items)
    found = TableEncoder.fit(items, standardize=True).transform(items)
    np.testing.assert_array_equal(found, expected)


def test_of_more_categories_the_common_keep_their_column_and_the_rare_share_evenly():
    names = pd.DataFrame({"c": [f"c{number}" for number in range(2500)]})
    encoder = TableEncoder.fit(pd.concat([names, names[2000:]]), standardize=True)
    found = encoder.transform(names)
    assert (found.sum(axis=1) == 1).all()
    assert found.sum(axis=0).tolist() == [1] * 500 + [4] * 500
    assert found[2000:, :500].sum() == 500
    assert [encoder.describe("c", found[row]) for row in (0, 2400)] == ["(rare)", "c2400"]
    assert encoder.new_categories({"c": ["c0", "c2400", "other"]}) == {"c": ["other"]}
    assert not encoder.transform(pd.DataFrame({"c": ["other"]})).any()


@pytest.mark.parametrize(
    ("sizes", "n_rows", "widths"),
    [
        ([900] * 20, 2000, 18_000),
        ([900] * 30, 2000, 4080),
        ([3, 2599], 300_000, 447),
        ([50_000] * 5, 1_000_000, 130),
        ([50_000] * 5, 10**8, 80),
    ],
)
def test_the_width_is_bounded_for_many_rows_and_many_such_columns(sizes, n_rows, widths):
    assert np.minimum(sizes, _table._widest_feature(sizes, 0, n_rows)).sum() == widths
