"""Input that could be misread is read rightly, or refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from marginlearn import Model

from samples import blobs, embeddings, fruit, tickets


@pytest.mark.parametrize("extra", ["top", "bottom", "missing"])
def test_a_label_file_of_the_wrong_length_is_refused_with_both_counts(run, extra):
    X, y = blobs()
    lines = np.array(["ash", "elm", "oak"])[y].tolist()
    lines = {"top": ["elm", *lines], "bottom": [*lines, "elm"], "missing": lines[1:]}[extra]
    Path("y.txt").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"y.txt has {len(lines)} values, but .* has 90 rows"):
        Model("none").fit(X, "y.txt")


@pytest.mark.parametrize(
    ("header", "names"),
    [("Label", ["a", "b", "c"]), ("tree", [1, 2, 3]), ("species", ["a", "b", "c"])],
)
def test_a_label_file_may_have_an_evident_header(run, header, names):
    X, y = blobs(apart=20)
    Path("y.txt").write_text("\n".join([header, *(lines := [str(names[code]) for code in y])]))
    assert Model("none").fit(X, "y.txt").predict(X)["prediction"].tolist() == lines


@pytest.mark.parametrize(
    ("pairs", "wrong"),
    [
        ([["anna-bo", "anna-cy"], ["bo-cyy", "anna-bo"]], "bo-cyy"),
        ([["anan-bo", "bo-anna"]], "anan-bo"),
        ([["anan-bo", "bo-anan"]], "anan-bo"),
        ([["ANNA-BO", "BO-ANNA"]], "ANNA-BO"),
    ],
)
def test_a_mistyped_id_is_named_and_never_embedded(pairs, wrong):
    people = ["anna", "bo", "cy", "dee", "eli"]
    table = tickets(25).assign(ref=[f"{a}-{b}" for a in people for b in people])
    model = Model("none", "tfidf").fit(table, "topic", text="message", id="ref")
    with pytest.raises(ValueError, match=f"The id '{wrong}'"):
        model.verify(pd.DataFrame(pairs, columns=["a", "b"]))
    assert len(model.verify(pd.DataFrame({"a": ["refund"], "b": ["my card is lost"]}))) == 1


@pytest.mark.parametrize(
    ("method", "settings"),
    [("none", {"metric": "cosine"}), ("none", {"metric": "kl_divergence"}), ("auto", {})],
)
def test_the_same_vectors_give_the_same_model_as_an_array_and_as_a_column(method, settings):
    X, y = blobs(150, 5, apart=0.7)
    column = pd.DataFrame({"v": list(X := softmax(X, axis=1))})
    first, second = (Model(method).fit(each, y, set=settings) for each in (X, column))
    assert first.info()["test"] == second.info()["test"]
    np.testing.assert_array_equal(first.embed(X), second.embed(column))
    pd.testing.assert_frame_equal(first.predict(X), second.predict(column))


def test_a_setting_can_be_given_to_one_stage():
    settings = {"metric__max_iter": 40, "head__max_iter": 5000, "n_passes": 1, "tol": 0.1}
    found = Model("lmnn+linear-svm").fit(*blobs(), set=settings).info()["settings"]
    assert (found["max_iter"], found["head_max_iter"], found["tol"]) == (40, 5000, 0.1)
    assert "head_tol" not in found
    with pytest.raises(ValueError, match="no setting 'head__n_passes'"):
        Model("lmnn+svm").fit(*blobs(), set={"head__n_passes": 1})


@pytest.mark.parametrize("n_classes", [5, 12])
@pytest.mark.slow
def test_an_open_set_reaches_a_network(n_classes):
    model = Model("triplet", open_set=True).fit(*embeddings(240, n_classes), set={"max_steps": 2})
    assert model.info()["settings"]["open_set"] is True


@pytest.mark.parametrize("command", ["predict", "cluster"])
def test_a_shuffled_frame_keeps_its_index_on_request_and_otherwise_warns(command):
    model = Model("none").fit(table := fruit(), "kind")
    answer, shuffled = getattr(model, command), table.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="keep_index=True"):
        usual = answer(shuffled)
    pd.testing.assert_frame_equal(usual, answer(shuffled, keep_index=False))
    pd.testing.assert_frame_equal(usual.set_axis(shuffled.index), answer(shuffled, keep_index=True))
    assert model.predict_proba(shuffled).index.equals(shuffled.index)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Model("lmnn").fit(fruit()), "pass label= with one of"),
        (lambda: Model().fit(fruit(), "kind", dimensions=9), "dimensions=9 is more"),
        (lambda: Model(time_budget=-1).fit(fruit(), "kind"), "time_budget must be"),
        (lambda: Model().fit(fruit(), "kind", score_by="roc-auc"), "score_by='roc-auc' is for two"),
        (lambda: Model().fit(fruit(), "kind", time="skin"), "'skin'"),
        (lambda: Model().fit(fruit(), "kind", time=[1] * 60), "leave out time="),
        (lambda: Model().fit(fruit(), "kind", time=range(60), group=[1, 2] * 30), "out group= or"),
        (lambda: Model().fit(fruit(), "kind", set={"__tol": 1}), "no setting '__tol'"),
        (lambda: Model().fit(fruit(), "kind", set={1: 2}), "no setting '1'"),
        (lambda: Model().fit(fruit(), "kind", set={"class_weight": np.ones(3)}), "'balanced'"),
        (lambda: Model("none").fit(fruit(), "kind").search(fruit(), 0), "k must be"),
    ],
)
def test_a_python_callers_error_names_keywords_and_no_flag(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert " -" not in f" {caught.value}".replace(" -1", "")


@pytest.mark.parametrize(
    ("typed", "texts"), [([False, True], ["FALSE", "TRUE"]), ([1, 2], ["1.0", "2.0"])]
)
def test_added_numbers_and_booleans_match_their_text(typed, texts):
    X, y = blobs(n_classes=2)
    for first, second in [(typed, texts), (texts, typed)]:
        model = Model("none").fit(X, np.array(first)[y]).add(X, np.array(second)[y])
        assert model.info()["classes"] == first
