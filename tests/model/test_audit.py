import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestCentroid
from sklearn.preprocessing import normalize

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.model.auditing import active_learning, labels, neighbors, out_of_fold
from marginlearn.model.auditing.copies import copies_in
from marginlearn.model.auditing.duplicates import find_duplicates
from marginlearn.model.auditing.tags import _fit_mistakes

from samples import blobs, draw_shapes, fruit, peak_megabytes, signal_among_noise, tickets

FORMATS = Path(__file__).parent / "formats"
PURPOSES = ["labels", "duplicates", "outliers", "next"]
FLIPPED = [4, 17, 30]


def flipped(y):
    wrong = y.copy()
    wrong[FLIPPED] = (y[FLIPPED] + 1) % (y.max() + 1)
    return wrong


def by_id(found):
    return found.set_index("id").sort_index()


@pytest.fixture(scope="module")
def noisy():
    """A model of three classes with three wrong labels, its rows and their true classes."""
    X, y = blobs(36, 6, apart=4)
    return Model("none").fit(X, flipped(y)), X, y


def test_wrong_labels_come_first_with_their_true_classes(noisy):
    model, _, y = noisy
    found = model.audit(for_="labels")
    assert [*found] == ["id", "score", "suggestion"]
    assert found["score"].is_monotonic_decreasing
    assert by_id(found[:3])["suggestion"].to_dict() == dict(zip(FLIPPED, y[FLIPPED], strict=True))
    assert found["score"][2] > 0.5 > found["score"][3]
    assert found["suggestion"][3:].isna().all()


def test_the_training_rows_do_not_vouch_for_themselves_as_data(noisy):
    model, X, y = noisy
    pd.testing.assert_frame_equal(
        model.audit(X, "labels", label=flipped(y)), model.audit(for_="labels")
    )


def test_new_rows_are_checked_against_the_stored_ones_and_may_bring_a_class(noisy):
    model, X, y = noisy
    rows = np.vstack([X[:3] + 0.1, X[:3] + 50, X[:1]])
    with pytest.warns(UserWarning, match="Left out 1 row"):
        found = model.audit(rows, "labels", label=[0, 0, 2, 7, 7, 7, None])
    assert sorted(found["id"]) == [*range(6)]
    assert (found["id"][0], found["suggestion"][0]) == (1, y[1])


def test_a_wrong_number_comes_first_however_large():
    X = np.random.default_rng(0).uniform(size=(39, 2))
    truth = 10 + X @ [3, 1]
    numbers = truth + np.isin(range(39), 5) * 2 + np.isin(range(39), 9) * 1e6
    found = Model("knn").fit(X, target=numbers).audit(for_="labels")
    assert found["id"][:2].tolist() == [9, 5]
    np.testing.assert_allclose(found["suggestion"][:2], truth[[9, 5]], atol=1)


def corners(n, seed=0):
    """Points near a cube's corners, and a tag for each coordinate that is high."""
    random = np.random.default_rng(seed)
    marks = np.arange(n)[:, None] >> np.arange(3) & 1
    tags = [";".join(np.array([*"abc"])[row == 1]) for row in marks]
    return marks + random.normal(0, 0.05, marks.shape), np.array(tags, object)


@pytest.fixture(scope="module")
def mistagged():
    X, truth = corners(96)
    given = truth.copy()
    given[[0, 3, 5]] = "b", "a", "a;b"  # one strays in, one is missing, one is swapped
    return Model("kernel-ridge").fit(X, tags=given), X, truth, given


def test_wrong_tags_come_first_and_every_row_gets_its_true_tags(mistagged):
    model, X, truth, given = mistagged
    found = model.audit(for_="labels")
    assert sorted(found["id"][:3]) == [0, 3, 5]
    assert found["score"][2] > 0.5 > found["score"][3]
    assert by_id(found)["suggestion"].tolist() == truth.tolist()
    pd.testing.assert_frame_equal(model.audit(X, "labels", label=given), found)


def test_new_rows_tags_are_checked_against_the_stored_ones_and_may_be_new(mistagged):
    X, tags = corners(8, seed=1)
    tags[[1, 6]] = "a;z", "c"
    found = mistagged[0].audit(X, "labels", label=tags)
    assert by_id(found[:2])["suggestion"].to_dict() == {1: "a", 6: "b;c"}
    with pytest.raises(InputError, match=r"its tags as values.*pass label="):
        mistagged[0].audit(X, "labels")


def test_the_rates_of_missing_and_stray_tags_are_recovered():
    random = np.random.default_rng(0)
    scores = random.normal(-2, 3, (4000, 10))
    is_true = random.logistic(size=scores.shape) < 2 * scores - 1
    has = random.random(scores.shape) < np.where(is_true, 1 - 0.15, 0.02)
    np.testing.assert_allclose(_fit_mistakes(scores, has), [2, -1, 0.15, 0.02], rtol=0.15)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_random_tags_are_not_learned_by_heart(form):
    random = np.random.default_rng(0)
    X, marks = random.standard_normal((60, 100)), random.random((60, 3)) < 0.5
    scores = out_of_fold.tag_scores(form(X), sparse.csr_array(marks), 0)
    assert roc_auc_score(marks, scores) < 0.65


def test_the_next_row_to_tag_is_the_one_whose_tags_are_in_doubt(mistagged):
    X, tags = corners(8, seed=1)
    found = mistagged[0].audit(np.vstack([X, [0.5, 0.5, 1]]), "next")
    assert found["id"][0] == 8
    assert by_id(found)["suggestion"][:8].tolist() == tags.tolist()
    with pytest.raises(InputError, match="give data to choose from"):
        mistagged[0].audit(for_="next")


@pytest.mark.parametrize("has_clicks", [False, True])
def test_documents_are_audited_with_or_without_clicks(has_clicks):
    texts = tickets(200, 2).drop_duplicates("message")["message"][:20].tolist()
    documents = pd.DataFrame({"id": [*"abcdefghijklmnopqrstu"], "text": [*texts, texts[3]]})
    clicks = documents[:6].rename(columns={"text": "query"}) if has_clicks else None
    model = Model("none", "tfidf").fit(documents, relevant=clicks, id="id", text="text")
    assert model.audit(for_="duplicates").iloc[0].tolist() == ["u", 1, "d"]
    new = pd.DataFrame({"id": ["x", "y"], "text": [texts[5], "zzz qqq"]})
    assert model.audit(new, "duplicates").iloc[0].tolist() == ["x", 1, "f"]
    assert model.audit(new, "outliers")["id"][0] == "y"
    assert model.audit(for_="next")["id"].iloc[-1] in "du"
    with pytest.raises(InputError, match="cannot check labels; fit one with"):
        model.audit(for_="labels")


def test_with_very_many_classes_the_neighbours_alone_find_wrong_labels(noisy, monkeypatch):
    monkeypatch.setattr(labels, "_MOST_SCORES", 10)
    assert sorted(noisy[0].audit(for_="labels")["id"][:3]) == FLIPPED


def test_centroids_leave_the_row_out_as_refitting_does():
    X, y = blobs(15)
    scores = out_of_fold._centroid_scores(X := normalize(X), y)
    for row in range(len(X)):
        means = NearestCentroid().fit(np.delete(X, row, 0), np.delete(y, row)).centroids_
        np.testing.assert_allclose(scores[row], 20 * (1 - cdist(X[[row]], means, "cosine")[0]))


@pytest.mark.slow
@pytest.mark.parametrize("is_table", [False, True])
def test_no_predictor_learns_random_labels_by_heart(is_table):
    random, areas = np.random.default_rng(0), []
    for _ in range(5):
        X, y = random.standard_normal((600, 50)), random.integers(2, size=600)
        scores = out_of_fold.class_scores(X, y, is_table, 0)
        areas.append([roc_auc_score(y, each) for each in (scores[:, 1] - scores[:, 0]).T])
    assert np.mean(areas, axis=0).max() < 0.58


@pytest.mark.slow
def test_wrong_labels_are_found_where_plain_distances_mislead_and_after_edits():
    X, y = signal_among_noise(300)
    model = Model("lmnn").fit(X[:200], flipped(y)[:200])
    model.add(X[200:], np.append((y[200] + 1) % 3, y[201:])).remove([4])
    assert sorted(model.audit(for_="labels")["id"][:3]) == [17, 30, 200]


@settings(max_examples=25)
@given(
    arrays(
        float, st.tuples(st.integers(1, 25), st.just(2)), elements=st.sampled_from([-0.0, 0, 1, 2])
    ),
    st.booleans(),
)
def test_each_exact_copy_points_to_the_first_equal_row(X, is_sparse):
    found = find_duplicates(sparse.csr_array(X) if is_sparse else X)
    first = (cdist(X, X) == 0).argmax(axis=1)
    assert found.kept.tolist() == first.tolist()
    assert ((found.scores == 1) == (first != np.arange(len(X)))).all()


@pytest.mark.parametrize("width", [2, 30])
def test_near_duplicates_form_groups_of_any_size(width):
    random = np.random.default_rng(0)
    X, sources = random.standard_normal((300, width)), np.array([3, 3, 8] + [20] * 100)
    # The large group has parts, each larger than the neighbourhood that is searched.
    parts = 1e-4 * random.standard_normal((5, width))[np.arange(len(sources)) % 5]
    copies = X[sources] + parts + 1e-7 * random.standard_normal(parts.shape)
    found = find_duplicates(np.vstack([X, copies]))
    assert found.kept.tolist() == [*range(300), *sources]
    assert found.scores[300:].min() >= 0.5 > found.scores[:300].max()


def test_texts_that_differ_by_a_slip_are_duplicates_wherever_the_encoder_puts_them():
    texts = ["My card was swallowed by the machine", "a", "", "MY CARD was swalowed by the machine"]
    assert find_duplicates(np.eye(4), np.array(texts, object)).kept.tolist() == [0, 1, 2, 0]


def test_a_slip_is_found_in_a_document_of_several_columns():
    titles = ["Reset password", "Refunds", "Reset pasword", "Refunds"]
    bodies = ["Open the settings and choose reset", "We pay within ten days"] * 2
    table = pd.DataFrame({"title": titles, "body": [*bodies[:3], "Gifts cannot be sent back"]})
    found = Model(encoder="tfidf").fit(table, text=["title", "body"]).audit(for_="duplicates")
    assert by_id(found)["suggestion"].tolist() == [pd.NA, pd.NA, 0, pd.NA]


def test_sparse_rows_that_hash_alike_are_no_duplicates():
    assert find_duplicates(sparse.eye_array(200, format="csr")).kept.tolist() == [*range(200)]


def test_data_is_compared_with_the_stored_items_and_itself(noisy):
    model, X, _ = noisy
    found = by_id(model.audit(np.vstack([X[0], X[9] + 1e-4, X[1] + 9, X[1] + 9]), "duplicates"))
    assert found["suggestion"].tolist() == [0, 9, pd.NA, 2]
    assert found["stored"].tolist() == [True, True, False, False]


def test_a_stored_item_is_neither_its_own_duplicate_nor_its_own_neighbour(noisy):
    model, X, _ = noisy
    for purpose in ["duplicates", "outliers"]:
        pd.testing.assert_frame_equal(model.audit(X, purpose), model.audit(for_=purpose))


def test_an_item_that_a_network_rounded_differently_is_a_copy():
    X = np.random.default_rng(0).standard_normal((9, 20), np.float32)
    assert copies_in(X, np.vstack([X[4] + 1e-6, X[2], X[3] + 0.01])).tolist() == [4, 2, -1]


def test_an_outlier_comes_first_even_with_many_copies():
    X = np.vstack([blobs(100)[0], np.full((40, 4), 12)])
    model = Model().fit(X)
    found = model.audit(for_="outliers")
    assert found["id"][:40].tolist() == [*range(100, 140)]
    assert found["suggestion"][0] == cdist(X[-1:], X[:100]).argmin()
    assert model.audit(np.vstack([X[0] + 0.1, -X[-1]]), "outliers")["id"].tolist() == [1, 0]


@pytest.mark.slow
def test_a_rare_digit_stands_out_as_well_as_for_scikit_learn():
    from sklearn.datasets import load_digits

    (X, y), found = load_digits(return_X_y=True), []
    for digit in range(10):
        rows = np.append(np.flatnonzero(y != digit), np.flatnonzero(y == digit)[::15])
        scores = [
            by_id(Model().fit(X[rows]).audit(for_="outliers"))["score"],
            -LocalOutlierFactor().fit(X[rows]).negative_outlier_factor_,
            -IsolationForest(random_state=0).fit(X[rows]).score_samples(X[rows]),
        ]
        found.append([roc_auc_score(y[rows] == digit, each) for each in scores])
    assert np.mean(found, axis=0).argmax() == 0


def test_with_no_labels_the_first_picks_are_one_from_each_cluster():
    X, y = blobs(120, 10, 6, apart=6)
    found = Model().fit(X).audit(for_="next")
    assert sorted(y[found["id"][:6]]) == [*range(6)]
    assert found["suggestion"].isna().all()


def test_the_next_rows_are_unlabelled_uncertain_and_not_repeated():
    known = np.append(np.linspace(-4, -2, 8), np.linspace(2, 4, 8))
    X = np.append(known, [-3.1, 3.1, 0, 0, 0])[:, None]
    model = Model("logistic").fit(X, ["a"] * 8 + ["b"] * 8 + [None] * 5)
    found = model.audit(for_="next")
    assert found["id"][0] == 18
    assert sorted(found["id"][3:]) == [19, 20]
    assert by_id(found)["suggestion"][:2].tolist() == ["a", "b"]


def test_lazy_picking_is_plain_greedy_picking():
    random = np.random.default_rng(0)
    X, weights, covered = random.normal(size=(30, 3)), random.random(30), random.random(30) / 2
    similarities = np.exp(-cdist(X, X))
    picks, gains = active_learning._greedy_cover(similarities, weights, covered)
    for pick, gain in zip(picks, gains, strict=True):
        plain = np.maximum(similarities - covered, 0) @ weights
        assert plain[pick] == pytest.approx(plain.max()) == gain
        covered = np.maximum(covered, similarities[pick])


def test_rows_beyond_the_candidates_are_still_listed(noisy, monkeypatch):
    monkeypatch.setattr(active_learning, "CANDIDATES", 10)
    found = noisy[0].audit(noisy[1] + 1, "next")
    assert sorted(found["id"]) == [*range(36)]
    assert (found["score"][10:] == 0).all()


def test_the_search_by_cells_finds_nearly_all_neighbours(monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_ROWS", 100)
    monkeypatch.setattr(neighbors, "_CELL_ROWS", 20)
    X = blobs(600, 12, 10)[0]
    distances, found = cdist(X, X) + np.diag(np.full(600, np.inf)), neighbors.nearest(X, 5)
    np.testing.assert_allclose(np.take_along_axis(distances, found.rows, 1), found.distances)
    assert np.mean(found.rows == distances.argsort()[:, :5]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("purpose", PURPOSES[1:])
def test_a_huge_group_of_copies_takes_little_memory(purpose):
    random = np.random.default_rng(0)
    X = random.standard_normal((50_000, 16))
    X[30_000:40_000], X[40_000:] = X[0], X[1] + 1e-5 * X[40_000:]
    model, found = Model().fit(X), []
    assert peak_megabytes(lambda: found.append(model.audit(for_=purpose))) < 250
    if purpose == "duplicates":
        assert found[0]["suggestion"].value_counts()[:2].to_dict() == {0: 10_000, 1: 10_000}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what to look for: pass for_= with labels, duplicates, outliers or next"),
        ({"for_": "label"}, "for_ cannot be 'label'. Did you mean 'labels'"),
        ({"for_": "labels", "label": "kind"}, "leave it out"),
        ({"for_": "next"}, "Every stored item counts as labelled; give data"),
        ({"for_": "labels", "data": np.zeros((2, 6))}, "needs them too: pass label="),
        ({"for_": "labels", "data": np.zeros((1, 6)), "label": [None]}, "none to check"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(noisy, arguments, message):
    with pytest.raises(InputError, match=message):
        noisy[0].audit(**arguments)


def test_a_model_of_one_unlabelled_item_says_what_it_cannot_do():
    model = Model().fit(np.ones((3, 2)))
    with pytest.raises(InputError, match=r"no labels.*fit one with label="):
        model.audit(for_="labels")
    with pytest.raises(InputError, match="only one distinct item"):
        model.audit(for_="outliers")
    assert model.audit(for_="duplicates")["suggestion"].tolist() == [0, 0, pd.NA]
    assert len(model.audit(for_="next")) == 3


def test_the_command_writes_ids_and_classes_as_they_were_given(run):
    table = fruit(30).assign(id=[f"f{n:02}" for n in range(30)])
    table.loc[0, "kind"], table.loc[28:, "kind"] = "plum", None
    table.to_csv("fruit.csv", index=False)
    Model("none").fit("fruit.csv", "kind", id="id").save("m")
    found = {each: run("audit", "m", "--for", each).out for each in PURPOSES}
    first = pd.read_csv(io.StringIO(found["labels"])).iloc[0]
    assert (first["id"], first["suggestion"]) == ("f00", "apple")
    assert [each.count("\n") - 1 for each in found.values()] == [28, 30, 30, 2]
    assert "pass --for with labels" in run("audit", "m").err


@pytest.mark.parametrize(
    "name",
    [
        each.name
        if each.stem in ("v1-lmnn", "v2-none")
        else pytest.param(each.name, marks=pytest.mark.slow)
        for each in sorted(FORMATS.glob("*.model"))
        if each.stem.startswith(("v", "numbers"))
    ],
)
def test_models_of_every_format_are_audited(name):
    model = Model.load(FORMATS / name)
    for purpose in PURPOSES[not model._fitted.pipeline.predictor :]:
        for data in [None, FORMATS / "rows.csv"][purpose == "next" : 2 - (purpose == "labels")]:
            assert np.isfinite(model.audit(data, purpose)["score"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["texts", "images", "sparse", "sparse numbers"])
def test_every_kind_of_item_is_audited(kind, tmp_path):
    table = tickets(90)
    y = flipped(pd.factorize(table["topic"])[0])
    if kind == "texts":
        data = table[["message"]]
        model = Model("logistic", "tfidf").fit(data, y, text="message")
    elif kind == "images":
        draw_shapes(data := tmp_path / "shapes")
        model = Model("none", "pixels").fit(data)
    else:
        from sklearn.feature_extraction.text import HashingVectorizer

        data = HashingVectorizer().transform(table["message"] + " w" + table.index.astype(str))
        model = Model("linear-svm").fit(data, **{"label" if kind == "sparse" else "target": y})
    for purpose in PURPOSES:
        given = {"label": y} if purpose == "labels" and kind != "images" else {}
        found = model.audit(data, purpose, **given)
        assert len(found) == model.info()["n_items"]
        assert np.isfinite(found["score"]).all()
        if given:
            assert sorted(found["id"][:3]) == FLIPPED
