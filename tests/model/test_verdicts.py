"""Scores, probabilities and summaries tell the truth, also where a class or a match is rare."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics

from marginlearn import Model
from marginlearn.model.methods.heads import HEADS

from samples import blobs, embeddings


def loans(n, seed):
    """About 7% go bad, and no loan is likelier to than not."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, 3))
    chance = 0.4 * expit(2.5 * X[:, 0] - 3)
    return X, np.where(random.uniform(size=n) < chance, "bad", "good"), chance


TRAIN, (X_TEST, Y_TEST, CHANCE) = loans(1500, 0)[:2], loans(3000, 1)


@pytest.fixture(scope="module")
def lender():
    return Model("covariance").fit(*TRAIN, test=(X_TEST, Y_TEST))


def test_the_scores_of_two_classes_are_scikit_learns(lender):
    answers, chances = lender.predict(X_TEST)["prediction"], lender.predict_proba(X_TEST)
    scores, is_bad = lender.evaluate(X_TEST, Y_TEST), Y_TEST == "bad"
    expected = {
        "accuracy": metrics.accuracy_score(Y_TEST, answers),
        "balanced_accuracy": metrics.balanced_accuracy_score(Y_TEST, answers),
        "macro_f1": metrics.f1_score(Y_TEST, answers, average="macro"),
        "log_loss": metrics.log_loss(Y_TEST, chances),
        "roc_auc": metrics.roc_auc_score(is_bad, chances["bad"]),
        "average_precision": metrics.average_precision_score(is_bad, chances["bad"]),
    }
    assert {key: scores["model"][key] for key in expected} == pytest.approx(expected)
    report = metrics.classification_report(Y_TEST, answers, output_dict=True, zero_division=0)
    for name, found in scores["per_class"].items():
        assert [*found.values()] == pytest.approx(
            [report[name][key] for key in ["precision", "recall", "support"]]
        )


def test_a_rare_class_leads_the_summary_and_no_gain_is_claimed_for_ignoring_it(lender):
    info = lender.info()
    assert info["test"]["best_unlearned"]["accuracy"] >= np.mean(Y_TEST == "good")
    assert info["test"]["model"]["accuracy"] > info["test"]["baseline"]["accuracy"]
    assert info["table"][0][1:3] == ["balanced accuracy", "ROC AUC"]
    assert info["gains"]["roc_auc"]["over"] == "logistic"
    assert not any("a clear gain" in sentence for sentence in info["verdict"])
    assert f"of the {np.sum(Y_TEST == 'bad')} that were scored" in info["verdict"][-1]
    assert "score_by='balanced-accuracy'" in info["verdict"][-1]


@pytest.mark.parametrize("method", ["none", "logistic", "svm"])
@pytest.mark.parametrize(("aim", "key"), [("f1", "f1"), ("balanced-accuracy", "balanced_accuracy")])
@pytest.mark.slow
def test_score_by_comes_near_what_the_true_chances_allow(method, aim, key):
    score = metrics.f1_score if key == "f1" else metrics.balanced_accuracy_score
    best = max(score(Y_TEST == "bad", limit < CHANCE) for limit in np.arange(0.03, 0.3, 0.03))
    info = Model(method).fit(*TRAIN, test=(X_TEST, Y_TEST), score_by=aim).info()
    # With a hundred bad loans, a vote ranks them less well than a fitted boundary does.
    assert info["test"]["model"][key] > best - (0.15 if method == "none" else 0.08)
    assert next(iter(info["gains"])) == key


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.slow
def test_a_balanced_head_finds_the_rare_class(head):
    model = Model(head).fit(TRAIN[0][:700], TRAIN[1][:700], set={"class_weight": "balanced"})
    answers = model.predict(X_TEST)["prediction"]
    assert metrics.balanced_accuracy_score(Y_TEST, answers) > 0.6
    assert answers.equals(model.predict_proba(X_TEST).idxmax(axis=1).rename("prediction"))


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("n_classes", [2, 20])
@pytest.mark.slow
def test_probabilities_are_calibrated_and_the_likeliest_class_is_predicted(head, n_classes):
    X, y = blobs(3600, 6, n_classes, apart=0.7)
    model, X, y = Model(head).fit(X[:600], y[:600], test=(X[:40], y[:40])), X[600:], y[600:]
    chances, answers = model.predict_proba(X), model.predict(X)
    assert chances.columns.tolist() == list(range(n_classes))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert answers["prediction"].tolist() == chances.idxmax(axis=1).tolist()
    np.testing.assert_allclose(answers["confidence"], chances.max(axis=1), atol=1e-6)
    excess = (chances - np.eye(n_classes)[y]).stack().groupby(np.ceil(8 * chances.stack())).sum()
    assert excess.abs().sum() / len(y) < 0.15


def test_a_few_rows_that_are_all_right_prove_little():
    X, y = blobs(75, apart=20)
    info = Model("covariance").fit(X, y).info()
    low = binomtest(15, 15).proportion_ci().low
    assert info["intervals"]["accuracy"] is None
    assert info["verdict"][-1].endswith(f"15 of 15 right means an accuracy from {low:.0%} to 100%.")
    assert "+0.00" not in "".join(info["verdict"])


def test_rare_matches_get_the_threshold_for_f1():
    X, y = embeddings(4000, 12)
    X = X[:, :8] + 0.6 * np.random.default_rng(0).standard_normal((4000, 8))
    a, b = np.random.default_rng(0).permutation(4000).reshape(2, -1)
    pairs = pd.DataFrame({"a": a, "b": b, "same": y[a] == y[b]})
    columns = {"pair": ["a", "b"], "same": "same", "items": X, "test": pairs[1000:]}
    usual, by_accuracy = (
        Model("none").fit(pairs[:1000], score_by=aim, **columns) for aim in (None, "accuracy")
    )
    found, truth = usual.verify(pairs[1000:], keep_index=True), pairs["same"][1000:]
    scores, expected = usual.info()["test"]["model"], (truth, found["same"])
    assert [scores[key] for key in ["precision", "recall", "f1"]] == pytest.approx(
        metrics.precision_recall_fscore_support(*expected, average="binary")[:3]
    )
    best = max(metrics.f1_score(truth, found["distance"] <= d) for d in found["distance"][:100])
    assert scores["f1"] > best - 0.06
    assert scores["recall"] > by_accuracy.info()["test"]["model"]["recall"] + 0.1
    assert usual.info()["table"][0][1:4] == ["F1", "precision", "recall"]


@pytest.mark.slow
def test_a_head_on_the_unlearned_vectors_is_not_named_after_the_metric():
    """One column orders the classes, which suits retrieval, and others tell them exactly."""
    random, y = np.random.default_rng(0), np.arange(600) % 3
    X = random.standard_normal((600, 6))
    X[:, 0] = y + 0.45 * X[:, 0]
    X[:, 1] += 2.2 * (y == 1)
    info = Model().fit(X, y, dimensions=1).info()
    assert (info["head_reads"], info["method"]) == ("vectors", info["head"])
    assert info["description"] == f"{info['head']}, with {info['metric']} for search"
    assert info["table"][1][0] == f"model ({info['head']})"


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%j"])
@pytest.mark.slow
def test_a_drift_in_time_cannot_flatter_the_score(spelling):
    """The class follows a wandering level, so only rows of about one time tell each other's."""
    days = pd.date_range("2024-01-01", periods=300).repeat(2)
    level = np.arange(600) // 10
    table = pd.DataFrame({"day": days.strftime(spelling), "level": level + 0.5, "y": level % 2})
    table = table.sample(frac=1, random_state=0)
    leaky = Model("none").fit(table, "y", ignore="day").info()
    honest = Model("none").fit(table, "y", time="day").info()
    assert (honest["test"]["n"], list(honest["features"])) == (120, ["level"])
    assert leaky["test"]["model"]["accuracy"] > 0.95 > 0.6 > honest["test"]["model"]["accuracy"]


def test_a_class_that_first_comes_late_counts_as_an_error():
    X, y = blobs(200, n_classes=2, apart=20)
    y[-10:] = 2
    scores = Model().fit(X, y, time=np.arange(200)).info()["test"]
    assert (scores["n"], scores["model"]["accuracy"]) == (40, 0.75)


@pytest.mark.parametrize("spelling", ["%m.%Y", "%Y-%m", "%b %Y", "%YQ%q"])
def test_months_and_quarters_are_put_in_order(spelling):
    X, y = blobs(240, apart=1)
    months = pd.period_range("2019-01", periods=60, freq="M")[::3].repeat(12)
    found, expected = (
        Model("none").fit(X, y, time=times).info()["test"]
        for times in (months.strftime(spelling), np.arange(240) // 12)
    )
    assert found == expected


def test_rows_that_cannot_be_validated_give_a_warning_and_no_certainty():
    X, y = blobs(200)
    with pytest.warns(UserWarning, match="cannot be split for validation"):
        model = Model().fit(X, y, group=y)
    assert model.predict_proba(X).min(axis=None) > 0


@pytest.mark.parametrize("aim", [None, "balanced-accuracy"])
@pytest.mark.parametrize("seed", range(4))
def test_calibration_never_turns_against_a_row_that_equals_a_stored_one(aim, seed):
    X, y, _ = loans(500, seed) if aim else (*blobs(90, apart=0.6, seed=seed), None)
    model = Model("none").fit(X, y, score_by=aim)
    own, held_out = (
        each["model"]["balanced_accuracy"] for each in (model.evaluate(X, y), model.info()["test"])
    )
    assert own > max(held_out - 0.1, 0.55)


@pytest.mark.slow
def test_a_moved_threshold_follows_added_rows():
    X, y, _ = loans(12_000, 2)
    model = Model("logistic").fit(*TRAIN, score_by="balanced-accuracy")
    before = model.evaluate(X_TEST, Y_TEST)["per_class"]["good"]["recall"]
    model.add(X[y == "bad"], y[y == "bad"])
    assert model.evaluate(X_TEST, Y_TEST)["per_class"]["good"]["recall"] == pytest.approx(
        before, abs=0.06
    )
