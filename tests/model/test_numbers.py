import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR, LinearSVR

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.methods.heads import REGRESSORS

from samples import draw_shapes, fruit, tickets

FORMATS = Path(__file__).parent / "formats"


def houses(n=150, seed=0):
    """The price follows area and town, and its noise grows with it."""
    random = np.random.default_rng(seed)
    area, town = random.uniform(30, 300, n), random.choice(["Ayr", "Bath"], n)
    price = (1000 * area + 50_000 * (town == "Bath")) * random.normal(1, 0.05, n)
    return pd.DataFrame({"area": area, "town": town, "door": random.normal(size=n), "price": price})


def wave(n=200):
    X = np.random.default_rng(0).uniform(-3, 3, (n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 3


@pytest.fixture(scope="module")
def model():
    return Model("ridge").fit(houses(), target="price")


@pytest.mark.parametrize(
    ("head", "peer"),
    [("knn", KNeighborsRegressor), ("svm", SVR), ("linear-svm", LinearSVR), ("ridge", Ridge)],
)
@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_a_head_answers_as_scikit_learn_does_on_the_standardised_target(head, peer, tmp_path):
    X, y = wave()
    Model(head).fit(X[:150], target=y[:150], test=(X[150:], y[150:])).save(tmp_path / "m")
    loaded = Model.load(tmp_path / "m")
    settings = {k: v for k, v in loaded.info()["settings"].items() if k in peer().get_params()}
    settings |= {"max_iter": 10**5, "tol": 1e-5} if peer is LinearSVR else {}
    mean, deviation = y[:150].mean(), y[:150].std()
    fitted = peer(**settings).fit(X[:150], (y[:150] - mean) / deviation)
    expected = mean + deviation * fitted.predict(X[150:])
    np.testing.assert_allclose(loaded.predict(X[150:])["prediction"], expected, atol=0.03)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 1e13)])
def test_auto_finds_a_curve_in_any_unit(scale, shift):
    X, y = wave()
    info = Model().fit(X + np.array([0, 1000]), target=scale * y + shift).info()
    assert info["head"] == "metric-kernel"
    assert info["test"]["model"]["r2"] > 0.98 > info["test"]["baseline"]["r2"]


def test_scores_equal_scikit_learns(model):
    new = houses(seed=1)
    scores, truth = model.evaluate(new), new["price"]
    knn = KNeighborsRegressor(5).fit(model.embed(houses()), houses()["price"])
    sides = {"model": model.predict(new)["prediction"], "baseline": knn.predict(model.embed(new))}
    for side, found in sides.items():
        assert scores[side] == pytest.approx(
            {
                "rmse": metrics.root_mean_squared_error(truth, found),
                "mae": metrics.mean_absolute_error(truth, found),
                "r2": metrics.r2_score(truth, found),
            }
        )
    assert scores["best_unlearned"] == scores["model"]


def test_aiming_at_the_absolute_error_predicts_the_median_and_not_the_mean():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 1))
    y = X[:, 0] + 20 * (random.random(200) < 0.15)
    by_rmse, by_mae = (
        Model().fit(X, target=y, score_by=aim).predict(X)["prediction"].mean()
        for aim in ("rmse", "mae")
    )
    assert abs(by_mae) < 0.7 < 2 < by_rmse


def test_intervals_cover_cheap_and_dear_rows_alike():
    fitted, new = Model("ridge").fit(houses(2000), target="price"), houses(6000, seed=1)
    for coverage in (0.5, 0.8, 0.95):
        found = fitted.predict(new, coverage=coverage)
        is_held = new["price"].between(found["low"], found["high"])
        assert is_held.mean() == pytest.approx(coverage, abs=0.03)
        by_size = is_held.groupby(pd.qcut(found["prediction"], 3, labels=False)).mean()
        np.testing.assert_allclose(by_size, coverage, atol=0.06)


def test_an_interval_reaches_the_conformal_rank_and_is_infinite_past_it():
    intervals = Intervals.fit(np.zeros(19), np.arange(1.0, 20))
    assert intervals.reach(0.9) * intervals.spread(np.zeros(1)) == pytest.approx([18])
    with pytest.warns(UserWarning, match="19 validation rows cannot show a coverage of 0.96"):
        assert intervals.reach(0.96) == np.inf


@pytest.mark.parametrize("n", [2, 3, 7])
def test_a_few_rows_give_infinite_bounds_which_json_writes_as_null(n, run):
    houses(n).drop(columns="town").to_csv("few.csv", index=False)
    assert run("fit", "few.csv", "--target", "price", "-o", "m").status == 0
    assert "are infinite" in run("predict", "m", "few.csv", "--explain", "-o", "p.json").err
    assert json.loads(Path("p.json").read_text())[0]["high"] is None


def test_groups_and_times_keep_the_score_honest():
    random = np.random.default_rng(0)
    X, y = (np.repeat(random.normal(size=shape), 10, axis=0) for shape in [(40, 3), 40])
    groups = np.arange(400) // 10
    leaky, *honest = (
        Model("none").fit(X, target=y, **split).info()["test"]["model"]["r2"]
        for split in [{}, {"group": groups}, {"time": groups}]
    )
    assert leaky > 0.9
    assert max(honest) < 0.3


def test_edits_reach_predictions_searches_and_intervals(tmp_path):
    edited = Model("none").fit(houses(), target="price")
    added = houses(150, seed=2).assign(area=lambda rows: rows["area"] + 2000)
    added["price"] = np.random.default_rng(0).normal(9e6, 1e6, 150)
    edited.add(added).save(tmp_path / "m")
    edited = Model.load(tmp_path / "m")
    nearest = edited.search(added[:1], k=1).iloc[0]
    assert (nearest["id"], nearest["target"]) == (150, added["price"][0])
    found = edited.predict(added)
    assert added["price"].between(found["low"], found["high"]).mean() > 0.8
    assert edited.remove(range(150, 300)).predict(added)["high"].max() < 1e6


@pytest.mark.parametrize(
    ("price", "message"),
    [
        (["5"] * 30, "The target is 5 in every row"),
        ([*map(str, range(29)), ""], "The target is empty in row 29"),
        ([*map(str, range(29)), "n/a"], "The target is missing in row 29"),
        ([*map(str, range(29)), "ask"], "numeric except for 'ask'"),
        ([*range(29), np.inf], "numeric except for 'inf'"),
        ([*range(29), 1e200], "use larger units"),
        (["low", "high"] * 15, "holds 'low', which is not a number; .* label="),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(price, message):
    with pytest.raises(InputError, match=message):
        Model().fit(houses(30).assign(price=price), target="price")


@pytest.mark.parametrize("spelling", ["${:,}", "{} kg"])
def test_a_target_is_read_as_features_are(spelling, tmp_path):
    prices = np.arange(1200, 1230)
    houses(30).assign(price=[*map(spelling.format, prices)]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match="as 1200 in column 'price'"):
        fitted = Model("none").fit(tmp_path / "a.csv", target="price")
    assert fitted.search(houses(30), k=1)["target"].tolist() == prices.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(houses(), reject=0.1), "reject is for classes"),
        (lambda m: m.predict(houses(), coverage=90), "coverage must be"),
        (lambda m: m.predict_proba(houses()), "predicts numbers"),
        (lambda m: m.evaluate(houses(), "town"), "label= is for classes; pass target="),
        (lambda m: m.add(houses(), "town"), "takes no label=; pass target="),
        (lambda m: m.cluster(houses(), linkage="average"), "pass n_clusters="),
        (lambda m: m.verify({"a": [0], "b": [1]}), "use search"),
        (lambda m: Model("logistic").fit(houses(), target="price"), "cannot predict numbers"),
        (lambda m: Model("ridge").fit(fruit(), "kind"), "cannot predict classes"),
        (lambda m: Model().fit(houses(), "town", target="price"), "Pass only one"),
        (lambda m: Model(open_set=True).fit(houses(), target="price"), "leave out open_set"),
        (lambda m: Model("none").fit(fruit(), "kind").predict(fruit(), coverage=0.5), "numbers"),
    ],
)
def test_options_for_classes_and_for_numbers_are_not_mixed(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_a_label_of_many_numbers_points_to_target():
    table = houses(400)
    with pytest.raises(InputError, match="a number to predict to target="):
        Model("none").fit(table, "price")
    rounded = np.random.default_rng(0).normal(50, 6, 400).round()
    with pytest.raises(UserWarning, match="pass it to target="):  # raised, so nothing is fitted
        Model("none").fit(table, rounded)


def test_texts_and_images_predict_numbers(tmp_path):
    texts = tickets(90)
    costs = texts.iloc[:, 1].factorize()[0] * 10.0
    fitted = Model("ridge", "tfidf").fit(texts["message"].tolist(), target=costs)
    assert fitted.info()["test"]["model"]["r2"] > 0.7
    draw_shapes(tmp_path, 12, ["bar", "disc"])
    paths = sorted(tmp_path.glob("*/*.png"))
    table = {"photo": [*map(str, paths)], "size": [5 * (p.parent.name == "bar") for p in paths]}
    fitted = Model("ridge", "pixels").fit(table, target="size", image="photo")
    np.testing.assert_allclose(fitted.predict(table)["prediction"], table["size"], atol=2)


def test_wide_libsvm_rows_predict_their_first_number(run):
    X = sparse.random_array((150, 6000), density=0.005, rng=0).tolil()
    X[:, 7] = signal = np.random.default_rng(0).normal(0, 3, (150, 1))
    dump_svmlight_file(X.toarray(), 2 * signal[:, 0], "a.svm")
    out = run("fit", "a.svm", "--target", "label", "-o", "m").out
    assert f"150 rows and {len(np.unique(X.tocsr().indices)):,} sparse columns" in out
    assert "Encoded by" not in out
    found = pd.read_csv(io.StringIO(run("predict", "m", "a.svm").out))
    np.testing.assert_allclose(found["prediction"], 2 * signal[:, 0], atol=1.5)


def test_the_commands_take_a_target(run):
    houses().to_csv("a.csv", index=False)
    houses(40, seed=1).rename(columns={"price": "sold"}).to_csv("b.csv", index=False)
    assert "RMSE" in run("fit", "a.csv", "--target", "price", "--method", "ridge", "-o", "m").out
    scores = json.loads(run("evaluate", "m", "b.csv", "--target", "sold", "--json").out)
    assert scores["model"]["r2"] > 0.9
    assert run("predict", "m", "b.csv", "--coverage", 0.5).out.startswith(
        "id,prediction,low,high\n"
    )
    assert run("search", "m", "b.csv").out.startswith("query,rank,id,target,distance\n")
    assert "holds 190 items" in run("add", "m", "b.csv", "--target", "sold").out
    assert run("cluster", "m", "b.csv", "--n-clusters", 2).status == 0
    assert ["Target", "'price'"] in [line.split() for line in run("info", "m").out.splitlines()]


@pytest.mark.parametrize("head", [*REGRESSORS, "mlkr"])
def test_a_stored_file_gives_the_answers_it_gave_when_written(head):
    stem = FORMATS / f"numbers-v3-{head}"
    expected = pd.DataFrame(json.loads(Path(f"{stem}.json").read_text()))
    found = Model.load(f"{stem}.model").predict(FORMATS / "rows.csv")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def test_a_file_with_too_few_numbers_is_refused(tmp_path):
    loaded = Model.load(FORMATS / "numbers-v3-knn.model")
    vars(loaded._fitted.pipeline.gallery)["numbers"] = np.zeros(2)
    loaded.save(tmp_path / "m")
    with pytest.raises(InputError, match="is damaged"):
        Model.load(tmp_path / "m")
