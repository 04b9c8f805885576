import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marginlearn import Model

from samples import blobs, embeddings, fruit

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize(
    "method",
    ["covariance", "adapter+blend", "covariance+svm", "logistic", "linear-svm", "clusters"],
)
def test_new_classes_are_predicted_at_once_by_the_same_metric(method, tmp_path):
    (X, new), (y, truth) = (np.split(each, [150]) for each in blobs(350, 6, 5, apart=8))
    model = Model(method).fit(X[y < 3], y[y < 3])
    before = model.embed(new)
    model.add(X[y == 3], y[y == 3]).add(X[4:5], [4]).save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    np.testing.assert_array_equal(model.embed(new), before)
    assert (model.predict(new)["prediction"] == truth).groupby(truth).mean().min() > 0.9
    model.remove(np.flatnonzero(y[y < 3] == 1))
    assert model.info()["classes"] == [0, 2, 3, 4]
    assert (model.predict(new)["prediction"] == truth)[truth != 1].mean() > 0.97


def test_search_after_edits_equals_a_plain_loop_and_row_numbers_are_not_used_again():
    X, y = blobs()
    model = Model("lmnn").fit(X[:60], y[:60]).remove([59, "3"]).add(X[60:], y[60:])
    kept, embedded = np.delete(np.arange(90), [3, 59]), model.embed(X)
    found = model.search(X, k=4)
    distances = np.linalg.norm(embedded[:, None] - embedded[kept], axis=2)
    assert found["id"].tolist() == kept[distances.argsort(axis=1)[:, :4]].ravel().tolist()
    assert found["label"].tolist() == y[found["id"]].tolist()
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, :4].ravel(), atol=1e-9)
    assert found[["query", "rank"]][3:5].to_numpy().tolist() == [[0, 4], [1, 1]]
    assert len(model.search(X[:1], k=500)) == 88


def test_add_treats_another_spelling_of_a_class_as_fit_does():
    first, second = fruit(), fruit(9, seed=1).replace({"kind": {"plum": "PLUM"}})
    with pytest.warns(UserWarning, match="'PLUM', 'plum' are taken as different"):
        added = Model("none").fit(first, "kind").add(second)
    with pytest.warns(UserWarning, match="'PLUM', 'plum' are taken as different"):
        fitted = Model("none").fit(pd.concat([first, second]), "kind")
    assert added.info()["classes"] == fitted.info()["classes"] == ["PLUM", "apple", "plum", "pêche"]


def test_edits_from_many_threads_all_land_and_readers_see_a_whole_state():
    X, y = blobs(400, apart=20)
    model, ids = Model("covariance").fit(X[:240], y[:240]), np.arange(400)

    def edit(number):
        rows = ids[240 + 20 * number :][:20]
        model.add(X[rows], y[rows], id=rows).remove(ids[10 * number :][:10])

    def read(number):
        found = model.search(X[:1], k=400)
        return len(found) % 10 == 0 and (y[found["id"]] == found["label"]).all()

    with ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(job, number) for number in range(8) for job in (edit, read, read)]
    assert {job.result() for job in jobs} == {None, True}
    assert sorted(model.search(X[:1], k=400)["id"]) == list(range(80, 400))


def test_an_editing_block_saves_only_if_it_ends_well(tmp_path):
    Model("none").fit(fruit(), "kind").save(path := tmp_path / "m")
    with Model.editing(path) as model:
        model.remove(0)
    with pytest.raises(ValueError, match="no item"), Model.editing(path) as model:
        model.remove(1).remove(0)
    assert Model.load(path).info()["n_items"] == 59


def test_an_open_set_is_validated_and_scored_on_unseen_classes():
    model = Model(open_set=True).fit(*embeddings(400, 20))
    info = model.info()
    assert {trial["method"].rpartition("+")[2] for trial in info["validation"]} == {
        *["none", "covariance", "lmnn", "adapter", "clusters"]
    }
    assert info["test"]["n"] == 50  # half the rows of a quarter of the classes
    scores = model.evaluate(*embeddings(200, 10, first_class=20))
    assert scores["model"]["map_at_r"] > scores["baseline"]["map_at_r"] + 0.2


@pytest.mark.slow
def test_an_open_set_gives_no_credit_for_what_only_helps_the_known_classes():
    y = np.arange(480) % 16
    X = np.eye(32)[y] + 0.22 * np.random.default_rng(0).standard_normal((480, 32))
    closed, opened = (Model(open_set=flag).fit(X, y).info() for flag in (False, True))

    def gain(info):
        return max(t["quality"] or 0 for t in info["validation"]) - info["validation"][0]["quality"]

    assert gain(closed) > gain(opened) + 0.03


def test_a_model_of_the_first_format_can_be_edited_and_can_reject():
    model = Model.load(FORMATS / "v1-lmnn+svm.model")
    assert model.predict(fruit(2).assign(weight=[900, 9e9], picked="2024-01-05"), reject=0.1)[
        "rejected"
    ][1]
    model.add(fruit(1).assign(kind="fig", weight=5.0, picked="2024-01-05", crate="new"))
    assert model.predict(fruit(1).assign(weight=6.0, picked="2024-01-05"))["prediction"][0] == "fig"


def test_saving_over_another_edit_is_refused(tmp_path):
    Model("none").fit(fruit(), "kind").save(path := tmp_path / "m")
    first, second = Model.load(path), Model.load(path)
    first.add(fruit(3)).save(path)
    first.add(fruit(3)).save(path)
    with pytest.raises(ValueError, match="has changed since"):
        second.remove(0).save(path)
    assert Model.load(path).info()["n_items"] == 66


def command(before, *arguments):
    script = f"import os, time, numpy\nfrom marginlearn import Model, cli\n{before}\ncli.main()"
    return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.DEVNULL)


@pytest.mark.slow
def test_two_adds_at_once_both_land_and_a_killed_one_leaves_the_model_whole(run):
    Model("none").fit(fruit(), "kind").save("m")
    for name in ["fig", "lime"]:
        fruit(5).assign(kind=name).to_csv(f"{name}.csv", index=False)
    content = Path("m").read_bytes()
    assert command("numpy.save = lambda *a, **k: os._exit(9)", "add", "m", "fig.csv").wait() == 9
    assert Path("m").read_bytes() == content
    slow = "save = Model.save\nModel.save = lambda *a: (time.sleep(1), save(*a))"
    processes = [command(slow, "add", "m", name) for name in ["fig.csv", "lime.csv"]]
    assert [each.wait() for each in processes] == [0, 0]
    assert Model.load("m").info()["classes"] == ["apple", "fig", "lime", "plum", "pêche"]
