"""The pretrained models are the real ones, downloaded once."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from marginlearn import Model
from marginlearn.data.encoders.encoder import DEFAULTS
from marginlearn.data.encoders.pretrained import Pretrained, hub, runtimes
from marginlearn.data.encoders.pretrained import encoder as _pretrained
from marginlearn.data.encoders.tfidf import Tfidf

from samples import draw_shapes, tickets

TABLE, LOAD = tickets(30), _pretrained._load


@pytest.fixture
def encoded(monkeypatch):
    """The items that have reached a network."""
    seen = []

    def watched(*model):
        encode = LOAD(*model).encode
        return SimpleNamespace(encode=lambda cells, how: seen.extend(cells) or encode(cells, how))

    monkeypatch.setattr(_pretrained, "_load", watched)
    return seen


def fit(table=TABLE, encoder=None):
    return Model("none", encoder).fit(table, "topic", text="message")


def test_tfidf_keeps_scikit_learns_cosines_and_tells_unseen_words_apart():
    texts = tickets(60, 6)["message"].tolist()
    exact = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True
    ).fit_transform(texts)
    folded = (encoder := Tfidf().fit(texts)).transform(texts)
    assert np.abs(folded @ folded.T - (exact @ exact.T).toarray()).mean() < 1 / np.sqrt(1024)
    a, b, c = encoder.transform(["Zoë Kowalczyk", "zoe kowalczik", "Ifeoma Nwosu"])
    assert a @ b > 0.6 > 0.15 > abs(a @ c)


def test_texts_are_encoded_as_sentence_transformers_does_and_only_once(encoded, tmp_path):
    from sentence_transformers import SentenceTransformer

    fit().save(tmp_path / "m")
    assert sorted(encoded) == sorted(set(TABLE["message"]))
    encoded.clear()
    fit(TABLE[::-1])
    texts = [TABLE["message"][0], "My plastic was eaten by the cash machine"]
    embedded = Model.load(tmp_path / "m").embed(texts)
    assert encoded == texts[1:]
    np.testing.assert_allclose(
        embedded, SentenceTransformer(DEFAULTS["text"]).encode(texts), atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [DEFAULTS["text"], "Xenova/all-MiniLM-L6-v2"])
def test_a_new_text_needs_no_large_library(name, tmp_path):
    expected = Pretrained.find("text", DEFAULTS["text"]).transform(["My card is lost"])
    Pretrained.find("text", name)
    script = f"""
import sys, numpy
from marginlearn.data import Pretrained
numpy.save("found", Pretrained.find("text", {name!r}).transform(["My card is lost"]))
large = "torch transformers sentence_transformers sklearn onnx huggingface_hub.utils".split()
sys.exit(" ".join(sys.modules.keys() & large) or None)
"""
    variables = {"HF_HUB_OFFLINE": "1", "MARGINLEARN_CACHE_MB": "0", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | variables, check=True
    )
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), expected, atol=1e-5)


def test_images_are_encoded_as_transformers_does_and_cached_by_content(encoded, tmp_path):
    import torch
    from transformers import AutoModel
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    folder = draw_shapes(tmp_path / "a", 2, ["bar", "ring"])
    model = Model("none").fit(folder)
    path = folder.rename(tmp_path / "b") / "bar" / "0-0.png"
    embedded = model.embed(path)
    assert len(encoded) == 4
    with Image.open(path) as image, torch.no_grad():
        prepare = AutoImageProcessor.from_pretrained(DEFAULTS["image"], backend="pil")
        whole = image.resize((224, 224), Image.Resampling.BICUBIC)
        inputs = prepare(whole, do_resize=False, return_tensors="pt")
        expected = AutoModel.from_pretrained(DEFAULTS["image"])(**inputs).pooler_output
    np.testing.assert_allclose(embedded, normalize(expected), atol=1e-5)


def test_an_encoder_in_a_folder_has_its_own_cache_and_must_not_change(encoded, tmp_path):
    shutil.copytree(hub.locate("text", DEFAULTS["text"])[1], tmp_path / "own")
    first, second = fit(), fit(encoder=tmp_path / "own")
    assert len(encoded) == 2 * TABLE["message"].nunique()
    np.testing.assert_allclose(first.embed(TABLE), second.embed(TABLE), atol=1e-5)
    (tmp_path / "own" / "modules.json").write_text("[]")
    LOAD.cache_clear()
    with pytest.raises(ValueError, match="has changed since"):
        second.embed(["something new"])


def test_a_damaged_cache_is_never_believed(encoded, cache_folder):
    expected, (path,) = (model := fit()).embed(TABLE), cache_folder.iterdir()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(length(vector)) WHERE rowid = 3")
    encoded.clear()
    np.testing.assert_allclose(model.embed(TABLE), expected, atol=1e-5)
    assert len(encoded) == 1
    path.write_bytes(b"x" * 5000)
    with pytest.warns(UserWarning, match="starts again empty"):
        np.testing.assert_allclose(model.embed(TABLE), expected, atol=1e-5)
    encoded.clear()
    model.embed(TABLE)
    assert encoded == []


def test_a_cache_that_cannot_be_written_only_costs_time(cache_folder, encoded):
    cache_folder.touch()
    with pytest.warns(UserWarning, match="set MARGINLEARN_CACHE"):
        assert fit().info()["n_train"] == 30
    assert len(encoded) == TABLE["message"].nunique()


def test_an_encoder_that_cannot_be_had_is_one_line(run, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    TABLE.to_csv("a.csv", index=False)
    command = ["fit", "a.csv", "--label", "topic", "--text", "message", "-o", "m"]
    outcome = run(*command, "--encoder", "nobody/nothing")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "'nobody/nothing' cannot be downloaded" in outcome.err
    monkeypatch.setattr("marginlearn._base.errors.find_spec", lambda name: None)
    monkeypatch.setattr(runtimes, "has_extra", runtimes.has_extra.__wrapped__)
    assert 'pip install ".[onnx]"' in run(*command).err
