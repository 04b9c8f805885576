import dataclasses
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch import nn

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.model.methods.heads import DEFAULT_HEAD, HEADS, TAGGERS
from marginlearn.model.methods.metrics import METRICS
from marginlearn.model.serialization.file import FORMAT
from marginlearn.model.serialization.migrations import from_format_2
from marginlearn.model.serialization.stored_types import STORED_TYPES, StoredRecord, from_tree
from marginlearn.storage._tree import decode

from samples import fruit

FORMATS = Path(__file__).parent / "formats"
_OF_LABELS = [name for name, metric in METRICS.items() if "labels" in metric.learns_from]
METHODS = [*_OF_LABELS, *(head for head in HEADS if head != DEFAULT_HEAD), "lmnn+svm"]
FROZEN = [(int(path.stem[1]), path.stem[3:]) for path in sorted(FORMATS.glob("v*.model"))]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_a_loaded_model_is_the_saved_one(method, tmp_path):
    is_deep = method in METRICS and "max_steps" in METRICS[method].setting_names
    model, new = Model(method, time_budget=5, random_state=3), fruit(seed=1)
    model.fit(fruit(), "kind", set={"max_steps": 5} if is_deep else {})
    model.save(tmp_path / "a")
    for twin in [Model.load(tmp_path / "a"), pickle.loads(pickle.dumps(model))]:
        assert (repr(twin), twin.info()) == (repr(model), model.info())
        assert twin.evaluate(new) == model.evaluate(new)
        np.testing.assert_array_equal(twin.embed(new), model.embed(new))
    Model.load(tmp_path / "a").save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_every_method_and_every_format_version_has_a_file():
    assert {method for _, method in FROZEN} == set(METHODS)
    assert {version for version, _ in FROZEN} == set(range(1, FORMAT.version + 1))


@pytest.mark.parametrize(("version", "method"), FROZEN)
def test_a_file_of_every_format_version_gives_the_answers_it_gave_when_written(version, method):
    stem = FORMATS / f"v{version}-{method}"
    model, expected = Model.load(f"{stem}.model"), json.loads(Path(f"{stem}.json").read_text())
    assert model.predict(FORMATS / "rows.csv").to_dict("list") == expected["predict"]
    np.testing.assert_allclose(model.embed(FORMATS / "rows.csv"), expected["embed"], atol=1e-9)
    baseline = model.evaluate(FORMATS / "rows.csv")["baseline"]
    assert {key: baseline[key] for key in expected["baseline"]} == pytest.approx(
        expected["baseline"]
    )
    assert model.info()["method"] == method


@pytest.mark.parametrize("name", ["tfidf", "pretrained", "pixels", "vectors", "pairs"])
def test_a_file_of_every_kind_of_item_gives_the_answers_it_gave_when_written(name, tmp_path):
    model = Model.load(FORMATS / f"items-v2-{name}.model")
    expected = json.loads((FORMATS / f"items-v2-{name}.json").read_text())
    rows, pairs = FORMATS / "items.jsonl", pd.DataFrame({"a": [0, 0, 1], "b": [1, 3, 2]})
    found = {
        "search": model.search(rows, k=2),
        "verify": model.verify(pairs, items=rows),
        "cluster": model.cluster(rows),
        **({} if name == "pairs" else {"predict": model.predict(rows, reject=0.2).fillna("")}),
    }
    assert found.keys() == expected.keys()
    for command, frame in found.items():
        pd.testing.assert_frame_equal(
            frame, pd.DataFrame(expected[command]), check_dtype=False, atol=1e-3
        )


@pytest.mark.parametrize("name", ["documents", "unlabelled", *(f"tags-{h}" for h in TAGGERS)])
def test_a_file_of_documents_or_tags_gives_the_answers_it_gave_when_written(name):
    """Adding a document shows that new texts are cut and counted as the stored ones were.

    To keep that file small, its map of queries is the identity but for one corner.
    """
    model = Model.load(FORMATS / f"kinds-v3-{name}.model")
    expected = json.loads((FORMATS / f"kinds-v3-{name}.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    if name == "documents":
        found = model.add(rows).search(query=expected["queries"], k=4, show=["passage", "aisle"])
    else:
        found = model.predict(rows, reject=0.3, probabilities=True)
        found = found.join(model.search(rows, k=1).add_prefix("found "))
    pd.testing.assert_frame_equal(
        pd.DataFrame(json.loads(found.to_json())), pd.DataFrame(expected["answers"]), atol=1e-5
    )


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["plain", "pretrained"])
@pytest.mark.filterwarnings("ignore:.* reads only the first 256 tokens")
def test_a_file_keeps_the_preprocessing_that_it_was_written_with(version, name):
    """The rows have blanks, long texts, Japanese marks and 12-bit images."""
    stem = FORMATS / f"preprocessing-v{version}-{name}"
    embedded = Model.load(f"{stem}.model").embed(FORMATS / f"preprocessing-v{version}.jsonl")
    np.testing.assert_allclose(embedded, np.load(f"{stem}.npy"), atol=1e-4)


@pytest.mark.parametrize(
    ("of_table", "change"),
    [
        (True, {"indicators": {"amount": np.nan}}),
        (True, {"categories": {"town": ["a", "b"]}}),
        (False, {"means": {"text": np.zeros(3)}}),
        (False, {"indicators": {"text": 1.0, "other": 1.0}}),
    ],
)
def test_a_file_whose_blanks_or_pools_do_not_fit_its_columns_is_refused(of_table, change, tmp_path):
    model = Model.load(FORMATS / "preprocessing-v3-plain.model")
    encoder = model._fitted.pipeline.encoder
    vars(encoder.table if of_table else encoder).update(change)
    model.save(tmp_path / "m")
    with pytest.raises(InputError, match="is damaged"):
        Model.load(tmp_path / "m")


@pytest.mark.parametrize("network", ["mlp", "tanh", "adapter", "conv", "multiscale"])
def test_stored_weights_of_every_network_give_the_embeddings_they_gave_when_written(network):
    with np.load(FORMATS / f"v1-network-{network}.npz") as file:
        arrays = dict(file)
    metric = from_tree(from_format_2(decode(json.loads(arrays["state"].item()), arrays.pop)))
    np.testing.assert_allclose(metric.transform(arrays["images"]), arrays["embedded"], atol=1e-5)


def test_of_a_users_own_network_only_the_weights_are_stored(tmp_path):
    settings, path = {"network": nn.Linear(4, 3), "max_steps": 5}, tmp_path / "own.model"
    (model := Model("triplet").fit(fruit(), "kind", set=settings)).save(path)
    twin = Model.load(path, network=nn.Linear(4, 3))
    np.testing.assert_array_equal(twin.embed(fruit()), model.embed(fruit()))
    with pytest.raises(InputError, match=r"Model.load\(path, network=module\)"):
        Model.load(path)
    with pytest.raises(InputError, match="do not fit this network"):
        Model.load(path, network=nn.Linear(4, 2))


@pytest.mark.parametrize(("version", "method"), FROZEN)
def test_a_migrated_file_is_saved_without_private_names_or_loss(version, method, tmp_path):
    old = Model.load(FORMATS / f"v{version}-{method}.model")
    old.save(tmp_path / "new")
    new, rows = Model.load(tmp_path / "new"), FORMATS / "rows.csv"
    assert new.info() == old.info()
    pd.testing.assert_frame_equal(new.predict(rows), old.predict(rows))
    with zipfile.ZipFile(tmp_path / "new") as archive:
        manifest = archive.read("manifest.json").decode()
    assert json.loads(manifest)["format_version"] == FORMAT.version
    assert not re.findall(r'"_\w+":', manifest)


def test_every_field_of_a_stored_record_is_named():
    for stored in STORED_TYPES.values():
        if isinstance(stored, StoredRecord):
            fields = {each.name for each in dataclasses.fields(stored.type)}
            assert set(stored.fields.values()) == fields


@pytest.mark.parametrize("error", [KeyError, ValueError, AttributeError, RuntimeError])
def test_a_bug_in_loading_a_whole_file_is_not_called_damage(error, monkeypatch, tmp_path):
    def fail(*arguments):
        raise error("a bug")

    Model("none").fit(fruit(), "kind").save(tmp_path / "m")
    monkeypatch.setattr(StoredRecord, "from_state", fail)
    with pytest.raises(error, match="a bug"):
        Model.load(tmp_path / "m")
