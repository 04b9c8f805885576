import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.model._file import FORMAT_VERSION
from marginlearn.model._methods import DEFAULT_HEAD, HEADS, METRICS

from samples import fruit

FORMATS = Path(__file__).parent / "formats"
METHODS = [*METRICS, *(head for head in HEADS if head != DEFAULT_HEAD), "lmnn+svm"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fruit.model"
    Model("lmnn").fit(fruit(), "kind").save(path)
    return path


def rewritten(path, name, change):
    """A well-formed zip with one member changed."""
    altered = path.with_name("altered.model")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(altered, "w") as new:
        assert name in old.namelist()
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return altered


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_is_the_saved_one(method, tmp_path):
    model, new = Model(method, time_budget=5, random_state=3).fit(fruit(), "kind"), fruit(seed=1)
    model.save(tmp_path / "a")
    for twin in [Model.load(tmp_path / "a"), pickle.loads(pickle.dumps(model))]:
        assert (repr(twin), twin.info()) == (repr(model), model.info())
        assert twin.evaluate(new) == model.evaluate(new)
        np.testing.assert_array_equal(twin.embed(new), model.embed(new))
    Model.load(tmp_path / "a").save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("method", METHODS)
def test_a_file_of_every_format_version_gives_the_answers_it_gave_when_written(version, method):
    stem = FORMATS / f"v{version}-{method}"
    model, expected = Model.load(f"{stem}.model"), json.loads(Path(f"{stem}.json").read_text())
    assert model.predict(FORMATS / "rows.csv").to_dict("list") == expected["predict"]
    np.testing.assert_allclose(model.embed(FORMATS / "rows.csv"), expected["embed"], atol=1e-9)
    assert model.evaluate(FORMATS / "rows.csv")["baseline"] == pytest.approx(expected["baseline"])
    assert model.info()["method"] == method


@given(st.data())
def test_a_cut_or_altered_file_is_refused_by_name_or_still_right(saved, data):
    content = bytearray(saved.read_bytes())
    position = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[position:]
    else:
        content[position] ^= data.draw(st.integers(1, 255))
    (damaged := saved.with_name("damaged.model")).write_bytes(content)
    try:
        outcome = Model.load(damaged).predict(fruit())
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "damaged.model is damaged" in outcome
    else:
        pd.testing.assert_frame_equal(outcome, Model.load(saved).predict(fruit()))


@pytest.mark.parametrize(
    ("old", "new"), [(b'"format_version": 1', b'"format_version": 99'), (b'"LMNN"', b'"Popen"')]
)
def test_a_file_from_a_newer_release_asks_for_an_upgrade(saved, old, new):
    with pytest.raises(InputError, match="upgrade marginlearn"):
        Model.load(rewritten(saved, "manifest.json", lambda text: text.replace(old, new)))


def test_parts_that_do_not_belong_together_are_refused(saved):
    path = rewritten(saved, "model/pipeline/metric/components_.npy", lambda _: npy(np.eye(7)))
    with pytest.raises(InputError, match="damaged"):
        Model.load(path)


def test_a_pickle_inside_is_not_run(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = rewritten(saved, "model/pipeline/metric/components_.npy", lambda _: npy([Trap()]))
    with pytest.raises(InputError, match="damaged"):
        Model.load(path)
    assert not (tmp_path / "ran").exists()
