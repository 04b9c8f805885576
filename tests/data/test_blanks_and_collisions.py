"""Blank texts, images and vectors, and different items that would become one vector."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist, pdist

from marginlearn import Model
from marginlearn.data import Encoder, ReadyMade, Tfidf

from samples import draw_shapes, tickets


def test_a_blank_vector_is_the_mean_and_as_far_from_an_item_as_two_items_are():
    vectors = np.random.default_rng(0).normal(50, 3, (40, 6)).astype(np.float32)
    items = pd.DataFrame({"v": [*vectors, None, None]})
    found = Encoder.fit(items, {"v": ReadyMade()}, standardize=True).transform(items)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found[:40], np.pad(vectors, [(0, 0), (0, 1)]))
    np.testing.assert_allclose(found[40, :6], vectors.mean(axis=0), rtol=1e-5)
    typical = cdist(vectors, vectors, "sqeuclidean").mean()
    assert cdist(found[40:], found[:40], "sqeuclidean").mean() == pytest.approx(typical, rel=1e-4)


def test_a_blank_that_training_never_had_is_the_mean_and_alone_is_warned_of():
    table = tickets(30)
    model = Model("none", "tfidf").fit(table, "topic", text="message")
    with pytest.warns(UserWarning, match="2 rows with every feature missing"):
        found = model.embed(pd.DataFrame({"message": ["", " ", "card"]}))
    np.testing.assert_allclose(found[:2], [model.embed(table).mean(axis=0)] * 2, atol=1e-6)


def test_blank_texts_and_images_are_learned_from_saved_and_reported(tmp_path):
    files = sorted(map(str, draw_shapes(tmp_path / "shapes", 5, ["ring"]).rglob("*.png"))) * 12
    table = tickets(60).assign(file=files, note=tickets(60, seed=1)["message"])
    table["topic"] = ["no note", "no file", "whole"] * 20
    table.loc[table["topic"] == "no note", "note"] = ""
    table.loc[table["topic"] == "no file", "file"] = None
    columns = {"text": ["message", "note"], "image": "file", "report": tmp_path / "page.html"}
    model = Model("logistic", "tfidf,pixels").fit(table[:45], "topic", test=table[45:], **columns)
    model.save(tmp_path / "m")
    predictions = Model.load(tmp_path / "m").predict(table[45:], keep_index=False)["prediction"]
    assert predictions.tolist() == table["topic"][45:].tolist()
    previews = model._fitted.pipeline.gallery.previews
    assert previews["text"][0] == table["message"][0]
    assert [bool(each) for each in previews["image"][:3]] == [True, False, True]


def test_a_column_that_is_nearly_empty_fits_and_an_empty_one_is_refused():
    table, columns = tickets(60).assign(note=""), {"text": ["message", "note"]}
    with pytest.raises(ValueError, match="'note' is empty in every row"):
        Model("none", "tfidf").fit(table, "topic", **columns)
    # The training part of a split may hold none of the few texts.
    encoder = Encoder.fit(table[["note"]], {"note": Tfidf()}, standardize=True)
    assert encoder.transform(pd.DataFrame({"note": ["", "urgent"]})).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    "words",
    [("ガラス", "カラス"), ("バス", "パス"), ("ข้าว", "ข่าว"), ("पक्का", "पकका"), ("мой", "мои")],
)
def test_tfidf_keeps_marks_that_make_another_word(words):
    assert pdist(Tfidf().fit(words).transform(words)) > 0.5


@pytest.mark.parametrize(
    "words",
    [("Café", "cafe"), ("ΑΘΉΝΑ", "αθηνα"), ("ёлка", "елка"), ("ｶﾞﾗｽ", "ガラス"), ("كَتَبَ", "كتب")],
)
def test_tfidf_ignores_marks_that_writers_leave_out(words):
    assert pdist(Tfidf().fit(words).transform(words)) == 0


def test_images_that_encode_alike_give_one_warning(tmp_path):
    for number in range(20):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.new("RGBA", (9, 9), (number, 0, 0, 0)).save(folder / f"{number}.png")
    with pytest.warns(UserWarning, match="20 gave 1 different .* transparent.* encoder=") as said:
        Model("none", "pixels").fit(tmp_path)
    assert len(said) == 1


def test_texts_that_encode_alike_are_warned_of_unless_they_differ_only_in_form():
    words = [f"café {letter * 3}" for letter in "abcdef"]
    forms = [str.upper, str.title, "  {} ".format, lambda text: " ".join(text.split()[::-1])]
    items = pd.DataFrame({"t": [form(text) for text in words for form in forms]})
    Encoder.fit(items, {"t": Tfidf()}, standardize=True).check(items)
    items = pd.DataFrame({"t": [letter + mark for letter in "กขคงจฉ" for mark in "\u0e48\u0e49"]})
    with pytest.warns(UserWarning, match="12 gave 6 different vectors"):
        Encoder.fit(items, {"t": Tfidf(version=1)}, standardize=True).check(items)
