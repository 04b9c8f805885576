import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from marginlearn import Model
from marginlearn.constraints import draw_triplets

from samples import embeddings, judged_pairs, signal_among_noise, tickets

X, Y = embeddings(1600)
TRAIN, TEST = judged_pairs(Y[:1200], 400), judged_pairs(Y[1200:], 300)
TEST[["a", "b"]] += 1200
PAIR = {"pair": ("a", "b"), "items": X}


def distances(embedded, table, first="a", second="b"):
    return np.linalg.norm(embedded[table[first]] - embedded[table[second]], axis=1)


@pytest.fixture(scope="module")
def model():
    return Model().fit(TRAIN, same="same", test=TEST, **PAIR)


def test_scores_of_pairs_equal_scikit_learns_and_those_of_verify(model):
    scores, verified = model.evaluate(TEST), model.verify(TEST)
    assert scores == model.info()["test"] == model.evaluate(TEST, items=X)
    for side, embedded in [("model", model.embed(X)), ("baseline", X)]:
        expected = roc_auc_score(TEST["same"], -distances(embedded, TEST))
        assert scores[side]["roc_auc"] == pytest.approx(expected)
    assert verified[["a", "b"]].equals(TEST[["a", "b"]])
    np.testing.assert_allclose(verified["distance"], distances(model.embed(X), TEST))
    assert scores["model"]["accuracy"] == (verified["same"] == TEST["same"]).mean()
    assert scores["model"]["accuracy"] > 0.9 > scores["baseline"]["accuracy"]


def test_a_model_of_pairs_searches_and_clusters_but_has_no_classes(model):
    found = model.search(X[:50], k=2)
    assert found["label"].isna().all()
    assert found["id"][::2].tolist() == list(range(50))
    clusters = model.cluster(X[1200:])["cluster"]
    assert pd.crosstab(clusters, Y[1200:]).max(axis=1).sum() > 0.85 * 400
    with pytest.raises(ValueError, match="has no classes"):
        model.predict(X)


def test_graded_pairs_are_scored_by_spearman():
    train, test = (t.assign(grade=-distances(X[:, :8], t).round()) for t in (TRAIN, TEST))
    model = Model().fit(train, score="grade", test=test, **PAIR)
    scores, expected = (
        model.info()["test"],
        spearmanr(test["grade"], -distances(model.embed(X), test)),
    )
    assert scores["model"] == {"spearman": pytest.approx(expected.statistic)}
    assert scores["model"]["spearman"] > scores["baseline"]["spearman"] + 0.15


@pytest.mark.parametrize("method", ["auto", "triplet-metric", "contrastive", "cosent", "supcon"])
@pytest.mark.slow
def test_triplets_teach_a_table_which_column_matters(method):
    rows, y = signal_among_noise(900)
    items = pd.DataFrame(rows).assign(id=[f"r{n}" for n in range(900)])
    numbers = [pd.DataFrame(draw_triplets(y[:450], 300) + at, columns=[*"apn"]) for at in (0, 450)]
    train, test = ("r" + each.astype(str) for each in numbers)
    settings = (
        {}
        if method in ("auto", "triplet-metric")
        else {"max_steps": 60, "hidden": 16, "learning_rate": 0.03}
    )
    model = Model(method).fit(train, triplet=["a", "p", "n"], items=items, test=test, set=settings)
    embedded, scores = model.embed(items), model.evaluate(test)
    expected = np.mean(
        distances(embedded, numbers[1], *"ap") < distances(embedded, numbers[1], *"an")
    )
    assert scores["model"] == {"triplet_accuracy": pytest.approx(expected)}
    assert expected > 0.85 > scores["baseline"]["triplet_accuracy"]


def test_items_that_only_the_test_names_give_no_statistics():
    items = pd.DataFrame(X[:, :3]).assign(far=np.where(np.arange(1600) < 1200, X[:, 3], 1e6 + 0.5))
    model = Model("none").fit(TRAIN, pair=["a", "b"], same="same", items=items, test=TEST)
    np.testing.assert_allclose(model.embed(items)[np.unique(TRAIN[["a", "b"]])].std(axis=0), 1)


@pytest.mark.slow
def test_a_held_out_score_cannot_gain_from_remembering_items():
    """Whether a pair is the same depends only on its first item, which is noise."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.arange(600) // 6, "b": 100 + np.arange(600)})
    table["same"] = table["a"] % 2
    items = random.standard_normal((700, 128))
    items[100:] = 0.1 * items[100:] + 3 * np.eye(128)[0]
    model = Model("adapter").fit(table, pair=["a", "b"], same="same", items=items)
    assert model.evaluate(table)["model"]["roc_auc"] > 0.95
    assert model.info()["test"]["model"]["roc_auc"] < 0.8


@pytest.mark.parametrize(
    "words", [("1", "0"), ("Yes", "no"), ("TRUE", "false"), ("1.0", "-1.0"), ("same", "different")]
)
@pytest.mark.slow
def test_inline_texts_give_what_ids_do_however_the_verdict_is_spelt(words):
    texts = tickets(120).drop_duplicates("message", ignore_index=True)
    by_id = judged_pairs(texts["topic"].to_numpy(), 80)
    inline = by_id.assign(**{side: texts["message"].to_numpy()[by_id[side]] for side in "ab"})
    inline["same"] = np.where(by_id["same"], *words)
    first = Model("none", "tfidf").fit(inline, pair=["a", "b"], same="same")
    second = Model("none", "tfidf").fit(
        by_id, pair=["a", "b"], same="same", items=texts[["message"]], text="message"
    )
    np.testing.assert_allclose(first.verify(inline)["distance"], second.verify(by_id)["distance"])
    assert first.evaluate(inline)["model"]["roc_auc"] == second.evaluate(by_id)["model"]["roc_auc"]
    assert first.add(["a new text"]).search(query="A new text", k=1)["id"].tolist() == [
        "a new text"
    ]


def test_a_model_of_labels_verifies_ids_items_and_inline_texts():
    table = tickets().assign(ref=[f"t{n}" for n in range(60)])
    model = Model("none", "tfidf").fit(table, "topic", text="message", id="ref")
    by_id = pd.DataFrame({"x": ["t0", "t0"], "y": ["t3", "t1"]})
    inline = by_id.map(table.set_index("ref")["message"].get)
    expected = np.linalg.norm(model.embed(table)[[3, 1]] - model.embed(table)[0], axis=1)
    for found in [
        model.verify(by_id),
        model.verify(inline),
        model.verify(by_id, items=table[::-1]),
    ]:
        np.testing.assert_allclose(found["distance"], expected)
    assert "roc_auc" in model.evaluate(by_id, pair=["x", "y"], same=[1, 0])["model"]


def test_pairs_that_cannot_be_split_still_calibrate_the_unlearned_distance():
    star = pd.DataFrame({"a": 0, "b": [1, 2, 3, 4], "same": [1, 1, 0, 0]})
    model = Model().fit(star, pair=["a", "b"], same="same", items=[[0], [1], [2], [6], [7]])
    assert (model.info()["method"], model.info()["test"]) == ("none", None)
    assert model.verify(star[:2].assign(b=[1, 2]), items=[[0], [3.9], [4.1]])["same"].tolist() == [
        True,
        False,
    ]
