import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from marginlearn import LMNN, EnergyClassifier, Model, PairMetric

import reference
from samples import blobs, embeddings, fruit, signal_among_noise


@pytest.mark.parametrize("method", ["none", "covariance", "lmnn", "lmnn+knn"])
def test_scores_equal_plain_loops_on_the_embedded_and_the_standardised_rows(method):
    train, test = (fruit(seed=seed).drop(columns="skin") for seed in (0, 1))
    model = Model(method).fit(train, "kind", test=test)
    scaler = StandardScaler().fit(train.iloc[:, 1:])
    sides = {"model": model.embed, "baseline": lambda table: scaler.transform(table.iloc[:, 1:])}
    scores = model.evaluate(test)
    assert scores == model.info()["test"]
    for side, embed in sides.items():
        gallery, queries = embed(train), embed(test)
        votes = [reference.vote(gallery, train["kind"], query, 3) for query in queries]
        expected = reference.retrieval(queries, test["kind"], gallery, train["kind"])
        expected["accuracy"] = (test["kind"] == votes).mean()
        for name in ["accuracy", "precision_at_1", "map_at_r"]:
            assert scores[side][name] == pytest.approx(expected[name])
        if side == "model":
            assert model.predict(test)["prediction"].tolist() == votes


@pytest.mark.parametrize(
    "method",
    [
        *["mmc", "nca", "itml", "lfda", "pair-metric", "triplet-metric", "kernel-lmnn"],
        *["energy", "multi-metric", "lmnn+energy", "lfda+svm"],
    ],
)
@pytest.mark.slow
def test_each_method_finds_the_one_column_that_matters(method):
    model = Model(method).fit(*signal_among_noise(), test=signal_among_noise(seed=1))
    scores = model.info()["test"]
    assert scores["model"]["accuracy"] > 0.85 > 0.75 > scores["baseline"]["accuracy"]


@pytest.mark.parametrize(
    "method", ["contrastive", "ddml", "triplet+linear-svm", "magnet+clusters", "supcon", "cosent"]
)
@pytest.mark.slow
def test_each_loss_is_a_method(method):
    settings = {"hidden": 32, "max_steps": 200, "batch_size": 64, "learning_rate": 0.01}
    model = Model(method).fit(*signal_among_noise(), test=signal_among_noise(seed=1), set=settings)
    assert model.info()["test"]["model"]["accuracy"] > 0.9
    assert model.info()["settings"]["loss"] == method.partition("+")[0]


def test_settings_reach_a_learner_and_the_one_inside_a_head():
    X, y = blobs(apart=0.7)
    model = Model("pair-metric").fit(X, y, set={"bounds": (1, 4)})
    expected = PairMetric(bounds=(1, 4), random_state=0).fit_transform(X, y)
    np.testing.assert_allclose(model.embed(X), expected, atol=1e-6)

    model, new = Model("energy").fit(X, y, set={"n_neighbors": 1}), blobs(seed=1)[0]
    expected = EnergyClassifier(LMNN(1)).fit(X, y).predict(new)
    assert model.predict(new)["prediction"].tolist() == expected.tolist()


def test_the_baseline_stays_euclidean_when_the_vote_takes_another_distance():
    train, test = signal_among_noise(n_noise=1), signal_among_noise(n_noise=1, seed=1)
    plain, cosine = (
        Model("none").fit(*train, test=test, set=settings).info()["test"]
        for settings in ({}, {"metric": "cosine"})
    )
    assert cosine["baseline"] == plain["baseline"]
    assert cosine["model"]["accuracy"] < plain["model"]["accuracy"]


def test_auto_learns_where_learning_helps():
    info = Model().fit(*signal_among_noise()).info()
    assert info["method"] != "none"
    tried = {trial["method"] for trial in info["validation"]}
    assert tried == {"none", "covariance", "rfm", "logistic", "metric-kernel"}
    assert info["test"]["model"]["accuracy"] > 0.95 > 0.75 > info["test"]["baseline"]["accuracy"]


def test_auto_adapts_embeddings_and_says_so():
    info = Model().fit(*embeddings()).info()
    assert {"none", "adapter", "logistic"} <= {trial["method"] for trial in info["validation"]}
    assert info["test"]["model"]["map_at_r"] > info["test"]["baseline"]["map_at_r"] + 0.3
    assert info["choice"][0].startswith(f"Distance: {info['metric']} did best")


def test_auto_keeps_the_plain_distance_where_no_learned_one_beats_it():
    assert Model().fit(*blobs(apart=20)).info()["metric"] == "none"


def test_auto_tries_an_svm_if_a_setting_is_for_one():
    tried = Model().fit(*blobs(), set={"C": 3}).info()["validation"]
    assert {"svm", "linear-svm"} < {trial["method"] for trial in tried}


def test_lmnn_takes_the_number_of_passes_that_validated_best():
    X, y = blobs(300, 6, 5, apart=0.7)
    model = Model("lmnn").fit(X, y)
    info = model.info()
    best = max(info["validation"], key=lambda trial: trial["quality"])
    assert len(info["validation"]) > 1
    assert info["settings"]["n_passes"] == best["n_passes"]
    expected = LMNN(n_passes=best["n_passes"]).fit_transform(X, y)
    np.testing.assert_allclose(model.embed(X), expected, atol=1e-3)


def test_a_small_budget_leaves_costly_methods_out_and_says_so():
    with pytest.warns(UserWarning, match="auto left out .*raise time_budget to"):
        assert Model(time_budget=0).fit(*signal_among_noise()).info()["method"] == "none"


def test_test_rows_influence_nothing():
    train = fruit()
    first, second = (Model().fit(train, "kind", test=fruit(seed=seed)) for seed in (1, 2))
    assert first.info()["validation"] == second.info()["validation"]
    np.testing.assert_array_equal(first.embed(train), second.embed(train))


def test_held_out_rows_are_not_seen_first_but_end_up_in_the_model():
    X = np.random.default_rng(0).standard_normal((400, 5))
    y = np.arange(400) % 4
    model = Model("none").fit(X, y, set={"n_neighbors": 1})
    info = model.info()
    assert (info["scored_on"], info["test"]["n"], info["n_train"]) == ("held-out", 80, 400)
    assert info["test"]["model"]["accuracy"] < 0.45
    assert model.predict(X)["prediction"].tolist() == y.tolist()


def test_groups_keep_copies_of_a_row_from_flattering_the_score():
    groups = np.repeat(np.arange(100), 5)
    X, y = np.random.default_rng(0).standard_normal((100, 5))[groups], groups % 4
    leaky, honest = (
        Model("none").fit(X, y, group=given).info()["test"] for given in (None, groups)
    )
    assert leaky["model"]["accuracy"] > 0.9 > 0.5 > honest["model"]["accuracy"]


def test_the_seed_decides_the_result_and_threads_do_not():
    X, y = blobs(200, apart=0.5)
    first = Model(random_state=1).fit(X, y, jobs=1).info()
    assert Model().fit(X, y, seed=1, jobs=2).info() == first
    assert Model(random_state=2).fit(X, y).info()["validation"] != first["validation"]


def test_columns_are_matched_by_name():
    table = fruit()
    model = Model("lmnn").fit(table, "kind")
    shuffled = table[["skin", "acidity", "weight"]].rename(columns=str.upper).assign(note="x")
    pd.testing.assert_frame_equal(model.predict(shuffled), model.predict(table))


def test_an_array_keeps_its_scale_and_a_table_is_standardised():
    X, y = blobs()
    np.testing.assert_allclose(Model("none").fit(X, y).embed(X).std(axis=0), X.std(axis=0))
    table = pd.DataFrame(X)
    np.testing.assert_allclose(Model("none").fit(table, y).embed(table).std(axis=0), 1)


@pytest.mark.parametrize("classes", [[3, 70, -900], [True, False, True], ["007", "NA", "1.0"]])
def test_labels_and_ids_come_back_as_given(classes):
    X, y = blobs(apart=20)
    table = pd.DataFrame(X).assign(y=np.array(classes)[y], name=[f"{n:03}" for n in range(90)])
    predictions = Model("none").fit(table, "y", id="name").predict(table)
    pd.testing.assert_series_equal(predictions["prediction"], table["y"], check_names=False)
    assert predictions["id"].tolist() == table["name"].tolist()


def test_test_labels_match_in_another_spelling_and_unknown_ones_count_as_errors():
    X, y = blobs(apart=20)
    model = Model("none").fit(X, np.array(["1", "yes", "c"])[y])
    with pytest.warns(UserWarning, match="never saw, which count as errors: 'new'"):
        scores = model.evaluate(X, np.array(["1.0", "YES", "new"])[y])
    assert scores["model"]["accuracy"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("method", ["auto", "covariance", "lmnn"])
def test_dimensions_set_the_size_of_the_space(method):
    assert Model(method).fit(fruit(), "kind", dimensions=2).embed(fruit()).shape == (60, 2)


@pytest.mark.filterwarnings("ignore::marginlearn._base.errors.SmallClassWarning")
@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_auto_copes_with_a_handful_of_rows(n):
    X, y = blobs(n, n_classes=2, apart=20)
    assert Model().fit(X, y).predict(X[:1])["prediction"].tolist() == [0]


def test_a_failed_fit_leaves_the_model_as_it_was():
    with pytest.raises(NotFittedError, match="call fit"):
        Model().predict(fruit())
    model = Model("none").fit(fruit(), "kind")
    before = model.info()
    with pytest.raises(ValueError, match="lacks the column"):
        model.fit(fruit(90), "kind", test=fruit().drop(columns="skin"))
    assert model.info() == before
