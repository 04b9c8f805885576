import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn import kernel_ridge
from sklearn.metrics import f1_score

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.data import read_table, read_tags
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.methods.heads import TAGGERS, taggers

from samples import tagged

TEST = tagged(1000, seed=1)


def marks(cells):
    return cells.str.get_dummies(";").reindex(columns=["big", "red", "tall"], fill_value=0) > 0


@pytest.fixture(scope="module")
def model():
    return Model("kernel-ridge").fit(tagged(), tags="tags", test=TEST)


@pytest.mark.parametrize("method", ["auto", "knn", "logistic", "triplet-metric+kernel-ridge"])
def test_the_scores_are_scikit_learns_for_what_is_predicted(method, tmp_path):
    Model(method).fit(tagged(120), tags="tags").save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    truth, found = marks(TEST["tags"]), marks(model.predict(TEST)["prediction"])
    expected = {f"{kind}_f1": f1_score(truth, found, average=kind) for kind in ("micro", "macro")}
    assert model.evaluate(TEST)["model"] == pytest.approx(expected)
    assert expected["micro_f1"] > 0.75


def test_a_tag_is_given_where_its_calibrated_probability_reaches_its_threshold(model):
    chances, found = model.predict_proba(TEST), model.predict(TEST, probabilities=True)
    assert (chances >= model.info()["thresholds"]).equals(marks(found["prediction"]))
    pd.testing.assert_frame_equal(found[chances.columns], chances, atol=1e-6)
    np.testing.assert_allclose(chances.mean(), marks(TEST["tags"]).mean(), atol=0.04)
    is_right = found["prediction"] == TEST["tags"]
    assert found["confidence"].mean() == pytest.approx(is_right.mean(), abs=0.07)


def test_calibration_finds_each_tags_own_sigmoid():
    random, names = np.random.default_rng(0), np.array(["a", "b"], object)
    scores = 2 * random.standard_normal((20_000, 2))
    chances = expit(scores * [0.5, 2] + [-3, 1])
    truth = random.random(scores.shape) < chances
    calibrator = TagCalibrator.fit(scores, truth, names, is_macro=True)
    np.testing.assert_allclose(calibrator.probabilities(scores, names), chances, atol=0.04)
    f1s = [f1_score(truth[:, 1], chances[:, 1] > cut) for cut in np.linspace(0.1, 0.9, 9)]
    assert f1_score(truth[:, 1], chances[:, 1] > calibrator.thresholds(names)[1]) > max(f1s) - 0.003


@pytest.mark.parametrize("landmarks", [(300, 300), (150, 150)])
def test_kernel_ridge_is_scikit_learns_and_near_it_on_a_sample(landmarks, monkeypatch):
    monkeypatch.setattr(taggers, "_LANDMARKS", landmarks)
    X, y = TEST[["x", "y", "z"]].to_numpy(), marks(TEST["tags"]).to_numpy()[:300]
    fitted = taggers.KernelRidge(0.3, 0.1).fit(X[:300], csr_array(y))
    found = TAGGERS["kernel-ridge"].predictor(fitted, X[:300], None)(X[300:]) / 10 + 0.45
    peer = kernel_ridge.KernelRidge(0.3, kernel="rbf", gamma=0.1).fit(X[:300], y - y.mean(axis=0))
    expected = peer.predict(X[300:]) + y.mean(axis=0)
    np.testing.assert_allclose(found, expected, atol=1e-9 if landmarks[0] == 300 else 0.01)


@given(
    st.lists(st.lists(st.sampled_from(["a", "b c", "it's", "é🙂", "7"]), unique=True), min_size=1),
    st.sampled_from([list, tuple, np.array, ";".join, " | ".join, ", ".join, str, ascii]),
)
def test_tags_are_read_however_a_list_is_written(rows, write):
    table = read_table(pd.DataFrame({"x": 1, "tags": [write(row) for row in rows]}), {})
    assert [each.tolist() for each in read_tags(table, table.frame["tags"])] == rows


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_lists_in_a_file_give_the_same_scores(model, suffix, tmp_path):
    table = TEST[:50].assign(
        tags=[[*filter(None, c.upper().split(";"))] for c in TEST["tags"][:50]]
    )
    path = tmp_path / f"rows.{suffix}"
    if suffix == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{suffix}")(path, index=False)
    assert model.evaluate(path) == model.evaluate(TEST[:50])


def test_tags_may_be_given_as_lists_or_as_a_matrix(model):
    expected, rows = model.evaluate(TEST), TEST.drop(columns="tags")
    assert model.evaluate(rows, tags=marks(TEST["tags"])) == expected
    assert model.evaluate(rows, tags=[cell.split(";") for cell in TEST["tags"]]) == expected


def test_search_shows_tags_and_filters_by_one_of_them(model):
    found = model.search(TEST[:1], k=200, where="tags=Red").set_index("id")["tags"].sort_index()
    assert found.to_dict() == {k: v for k, v in tagged()["tags"].items() if "red" in v}


def test_predictions_are_rejected_and_explained(model):
    assert model.predict(TEST, reject=0.1)["rejected"].mean() == pytest.approx(0.1, abs=0.05)
    row = pd.DataFrame({"x": [-2.0], "y": [2.0], "z": [-1.0]})
    assert model.predict(row, explain=True).loc[0, ["prediction", "column_1"]].tolist() == [
        "red",
        "y",
    ]


def test_add_brings_a_tag_and_remove_takes_it_away():
    model = Model("kernel-ridge").fit(tagged(80), tags="tags")
    before, far = model.predict_proba(TEST), tagged(10).assign(x=-6.0, tags="apart")
    assert model.add(far).predict(far)["prediction"].tolist() == ["apart"] * 10
    pd.testing.assert_frame_equal(model.remove(range(80, 90)).predict_proba(TEST), before)


def test_a_tag_seen_once_or_never_gets_a_warning():
    table = tagged(60)
    table.loc[0, "tags"] = "rare"
    with pytest.warns(UserWarning, match="Only one row has each of the tags 'rare'"):
        model = Model("knn").fit(table, tags="tags")
    with pytest.warns(UserWarning, match="never saw, which count as missed: 'new'"):
        scores = model.evaluate(TEST[:9].assign(tags=TEST["tags"][:9] + ";new"))
    assert scores["per_class"]["new"] == {"precision": 0, "recall": 0, "n": 9}


def test_tags_in_another_case_are_the_same_tags():
    table = read_table(pd.DataFrame({"x": 1, "tags": ["RED;3.1", "red;3.10", "red;Red"]}), {})
    with pytest.warns(UserWarning, match="Took the tags 'RED', 'Red' for 'red', 'red'"):
        found = read_tags(table, "tags")
    assert [{*row} for row in found] == [{"red", "3.1"}, {"red", "3.10"}, {"red"}]


def test_a_label_that_holds_lists_gets_a_warning_that_names_tags():
    table = tagged(120).query("tags in ['big', 'red', 'big;red']")
    with pytest.warns(UserWarning, match="such as 'big;red' look like lists.*use tags="):
        Model("none").fit(table, "tags")
    Model("none").fit(table.assign(tags=table["tags"].replace("big;red", "R;D")), "tags")


@pytest.mark.parametrize("cell", ["", "a;b"])
def test_tags_that_never_vary_are_refused(cell):
    with pytest.raises(InputError, match="the same tags, or none"):
        Model().fit(tagged(20).assign(tags=cell), tags="tags")
