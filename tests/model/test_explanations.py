import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from marginlearn import Model
from marginlearn.model.methods.heads import HEADS, REGRESSORS
from marginlearn.model.state.pipeline import Pipeline

ROWS = ["row_1", "row_2", "row_3"]


def flats(n=200):
    """The rent is 10 for each unit of area, 300 more in Bath, and 100 less for each floor."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "name": [f"flat {number}" for number in range(n)],
            "noise": random.normal(size=n),
            "town": np.resize(["Ayr", "Bath"], n),
            "floor area": random.uniform(20, 180, n),
            "floor": random.uniform(0, 2, n),
        }
    )
    rent = 10 * table["floor area"] + 300 * (table["town"] == "Bath") - 100 * table["floor"]
    return table.assign(rent=rent)


QUERY = pd.DataFrame({"noise": [1.0], "town": ["Ayr"], "floor area": [170.0], "floor": [0.2]})


def test_the_effects_of_a_linear_model_are_its_terms_less_their_means():
    model = Model("ridge").fit(flats(1000), target="rent", id="name")
    found = model.predict(QUERY, explain=True).iloc[0]
    assert found[["column_1", "column_2", "column_3"]].tolist() == ["floor area", "town", "floor"]
    effects = found[["effect_1", "effect_2", "effect_3"]].tolist()
    assert effects == pytest.approx([10 * (170 - 100), -150, 100 * (1 - 0.2)], rel=0.06)


@pytest.mark.parametrize("head", REGRESSORS)
def test_every_regressor_names_the_column_and_the_nearest_rows(head):
    model = Model(head).fit(table := flats(100), target="rent", id="name")
    found = model.predict(QUERY, explain=True).iloc[0]
    assert (found["column_1"], found["effect_1"] > 300) == ("floor area", True)
    nearest = table["name"][cdist(model.embed(QUERY), model.embed(table))[0].argsort()].tolist()
    if head == "metric-kernel":  # It has a space of its own, in which the noise counts for little.
        assert (
            abs(table.set_index("name")["rent"][found[ROWS]] - 1680).max() < table["rent"].std() / 2
        )
    else:
        assert found[ROWS].tolist() == nearest[:3]


@pytest.mark.parametrize(
    "head",
    [h if h in ("knn", "logistic") else pytest.param(h, marks=pytest.mark.slow) for h in HEADS],
)
def test_every_classifier_names_the_column_that_decides_the_class(head):
    table = flats().drop(columns="rent")
    model = Model(head).fit(table, table["floor area"].to_numpy() > 130, id="name")
    found = model.predict(QUERY, explain=True, probabilities=True).iloc[0]
    assert (found["prediction"], found["column_1"]) == (True, "floor area")
    assert 0.4 < found["effect_1"] < 1  # Three typical areas of four are of the other class.


def test_a_head_may_name_its_own_rows(monkeypatch):
    def dearest(estimator, X, y, queries, k):
        return np.tile(np.argsort(-y)[:k], (len(queries), 1))

    monkeypatch.setattr(REGRESSORS["ridge"], "weightiest_rows", dearest)
    model = Model("ridge").fit(table := flats(), target="rent", id="name")
    found = model.predict(QUERY, explain=True).iloc[0]
    assert found[ROWS].tolist() == table.nlargest(3, "rent")["name"].tolist()


@pytest.mark.parametrize("is_sparse", [False, True])
def test_among_thousands_of_columns_few_predictions_find_the_right_ones(is_sparse, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(0, 0.01, (60, 3000))
    X *= random.random(X.shape) < (0.05 if is_sparse else 1)
    X[:, [17, 2500]] = random.normal(size=(60, 2))
    X[0, [17, 2500]] = 2
    y, X = 3 * X[:, 2500] - X[:, 17], sparse.csr_array(X) if is_sparse else X
    model, calls, predict = Model("ridge").fit(X, target=y), [], Pipeline.head_prediction
    assert model._fitted.pipeline.encoder.is_sparse == is_sparse
    monkeypatch.setattr(Pipeline, "head_prediction", lambda *a: calls.append(1) or predict(*a))
    found = model.predict(X[:2], explain=True).iloc[0]
    assert found[["column_1", "column_2"]].tolist() == ["2500", "17"]
    assert found[["effect_1", "effect_2"]].tolist() == pytest.approx([6, -2], rel=0.2)
    assert len(calls) < 800


def test_the_command_writes_one_line_a_row_and_no_column_without_an_effect(run):
    flats()[["floor area", "rent"]].assign(same=1).to_csv("a.csv", index=False)
    run("fit", "a.csv", "--target", "rent", "--method", "ridge", "-o", "m")
    found = pd.read_csv(io.StringIO(run("predict", "m", "a.csv", "--explain").out))
    assert found["row_1"].tolist() == list(range(200))
    assert (found["column_1"] == "floor area").all()
    assert found["column_2"].isna().all()
