"""`cluster`, in Python and on the command line."""

import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from marginlearn import Model
from marginlearn._base.errors import InputError

from samples import TOPICS, blobs, peak_megabytes, tickets

RELEASED = Path(__file__).parents[1] / "released" / "7549e83"


def by_scipy(model, X, count, method):
    return pd.factorize(cut_tree(linkage(model.embed(X), method), count).ravel())[0].tolist()


@pytest.fixture(scope="module")
def texts():
    return Model(encoder="tfidf").fit(tickets()[["message"]], text="message")


@pytest.mark.parametrize("method", ["ward", "average"])
def test_a_named_linkage_is_scipys(method):
    model = Model().fit(X := blobs()[0])
    assert model.cluster(X, 7, linkage=method)["cluster"].tolist() == by_scipy(model, X, 7, method)


def test_the_default_is_the_same_with_labels_and_without(tmp_path):
    X, y = blobs()
    Model("none").fit(X, y).save(tmp_path / "m")
    found = Model.load(tmp_path / "m").cluster(X, 7)
    assert found.equals(Model().fit(X).cluster(n_clusters=7, linkage="smoothed"))
    assert [*found] == ["id", "cluster"]


def test_a_released_model_keeps_average_linkage_unless_told():
    model, data = Model.load(RELEASED / "logistic.model"), RELEASED / "data" / "two-queries.csv"
    assert model.cluster(data, 3)["cluster"].tolist() == by_scipy(model, data, 3, "average")
    assert not model.cluster(data, 3, linkage="smoothed").equals(model.cluster(data, 3))


def test_only_a_model_with_no_calibrated_distance_chooses_a_number():
    X, y = make_blobs(150, 8, centers=5, random_state=0)
    labelled, plain = Model("none").fit(X, y), Model().fit(X)
    assert labelled.cluster().attrs["chosen_by"] == "distance"
    assert labelled.cluster().equals(labelled.cluster(linkage="average"))
    for found in [plain.cluster(), labelled.cluster(linkage="ward")]:
        assert found.attrs["chosen_by"] == "silhouette"
        assert adjusted_rand_score(y, found["cluster"]) == 1
    with pytest.raises(InputError, match="no distance at which to cut average linkage"):
        plain.cluster(linkage="average")
    with pytest.raises(InputError, match=r"linkage.*ward"):
        plain.cluster(linkage="single")


def test_the_typical_item_is_the_nearest_to_its_clusters_mean():
    X, ids = blobs()[0], np.array([f"item {number}" for number in range(90)])
    found = Model().fit(X, id=ids).cluster(n_clusters=4)
    for number, record in enumerate(found.attrs["clusters"]):
        own = (found["cluster"] == number).to_numpy()
        typical = ids[own][np.linalg.norm(X[own] - X[own].mean(axis=0), axis=1).argmin()]
        assert record == {"cluster": number, "size": own.sum(), "typical": typical}


def test_telling_words_are_those_of_the_topic_and_not_those_that_all_share(texts):
    stored, given = texts.cluster(n_clusters=3), texts.cluster(tickets(), 3)
    assert stored.attrs == given.attrs
    for record in stored.attrs["clusters"]:
        message, topic = tickets().iloc[record["typical"]]
        assert record["text"] == message
        assert set(record["words"][:3]) <= set(TOPICS[topic])


def test_a_model_without_full_texts_reads_their_starts(texts):
    fitted, old = texts._fitted, Model()
    gallery = replace(fitted.pipeline.gallery, columns={})
    old._state = replace(fitted, pipeline=replace(fitted.pipeline, gallery=gallery))
    assert old.cluster(n_clusters=3).attrs == texts.cluster(n_clusters=3).attrs


def test_the_summary_is_no_obstacle_to_pandas(texts):
    found = texts.cluster(n_clusters=3)
    assert len(pd.concat([found, found]).merge(found, on="id")) == 120
    assert json.loads(json.dumps(found.attrs)) == pickle.loads(pickle.dumps(found)).attrs
    found.to_parquet(io.BytesIO())


def test_few_or_identical_rows_get_an_answer_or_one_line(texts):
    assert texts.cluster(["refund"])["cluster"].tolist() == [0]
    assert texts.cluster(["?!", "?!", "?!"]).attrs["clusters"][0]["words"] == []
    with pytest.warns(UserWarning, match="Made 2 clusters instead of 3, .* 2 distinct rows"):
        assert texts.cluster(["ab", "cd", "ab"], 3)["cluster"].tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="1 row cannot make 2 clusters"):
        texts.cluster(["refund"], 2)


def test_the_command_says_what_it_chose_and_keeps_the_summary_out_of_the_rows(texts, run):
    texts.save("m")
    piped, written = run("cluster", "m"), run("cluster", "m", "--n-clusters", 3, "-o", "a.csv")
    assert pd.read_csv(io.StringIO(piped.out)).equals(found := texts.cluster())
    assert piped.err.startswith(f"Chose {found['cluster'].nunique()} clusters")
    assert [*pd.read_csv("a.csv")] == ["id", "cluster"]
    assert written.out.split()[:5] == ["cluster", "size", "typical", "words", "text"]
    assert (len(written.out.splitlines()), written.err) == (4, "")
    assert "both name" in run("cluster", "m", "-o", "a.csv", "--summary", "a.csv").err
    assert "replace an input" in run("cluster", "m", "--summary", "m").err


def test_texts_stay_text_in_a_terminal_and_a_spreadsheet(texts, run):
    texts.save("m")
    pd.DataFrame({"message": ["=1+1 \x1b[2J\nrefund"]}).to_csv("a.csv", index=False)
    assert r"=1+1 \x1b[2J\nrefund" in run("cluster", "m", "a.csv", "-o", "b.csv").out
    run("cluster", "m", "a.csv", "--summary", "c.csv")
    assert pd.read_csv("c.csv")["text"][0].startswith("'=1+1")


@pytest.mark.slow
@pytest.mark.parametrize("count", [12, None])
@pytest.mark.parametrize("has_labels", [False, True])
def test_many_rows_are_clustered_in_little_memory(count, has_labels):
    X, y = make_blobs([20_000] * 2 + [2000] * 9 + [30], 16, random_state=0)
    model, found = Model("none").fit(X[:900], y[:900] if has_labels else None), []
    assert peak_megabytes(lambda: found.append(model.cluster(X, count))) < 1000
    assert adjusted_rand_score(y, found[0]["cluster"]) > 0.98
