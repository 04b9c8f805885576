import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from marginlearn import Model
from marginlearn.data import read_table

from samples import blobs, fruit, tickets

X, Y = blobs()
X *= [1, 10, 100, 0.1]
FRAME = pd.DataFrame({"vector": X.tolist(), "kind": Y})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", Y)
    np.savez(folder / "both.npz", images=X.reshape(-1, 2, 2), y=Y)
    (folder / "y.txt").write_text("\n".join(["kind", *map(str, Y)]))
    FRAME.to_parquet(folder / "x.parquet")
    FRAME.to_csv(folder / "x.csv", index=False)
    FRAME.to_json(folder / "x.jsonl", orient="records", lines=True, double_precision=15)
    return folder


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *[("x.npy", "y.npy"), ("x.npy", "y.txt"), ("both.npz", None)],
        *[("x.parquet", "kind"), ("x.csv", "kind"), ("x.jsonl", "kind")],
    ],
)
def test_vectors_keep_their_distances_in_any_form_and_can_be_asked_in_any_other(
    files, name, label, monkeypatch
):
    monkeypatch.chdir(files)
    model = Model("none").fit(name, label, set={"n_neighbors": 1})
    for data in [X, "x.npy", "both.npz", "x.parquet", FRAME]:
        np.testing.assert_allclose(pdist(model.embed(data)), pdist(X))
        assert model.predict(data)["prediction"].astype(int).tolist() == Y.tolist()


@pytest.mark.parametrize("cell", [[1.0, 2.0], None, [1, np.nan, 3, 4], ["a"] * 4, [[1, 2], [3]]])
def test_a_faulty_vector_is_named_by_its_row(cell):
    with pytest.raises(ValueError, match=r"Column 'vector' has .* in row 7 of the DataFrame"):
        Model().fit(FRAME.assign(vector=[*X[:7], cell, *X[8:]]), "kind")


def test_a_pickle_in_a_numpy_file_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}]))
    with pytest.raises(ValueError, match="pickled objects"):
        read_table(tmp_path / "x.npy", {})


@pytest.mark.parametrize(
    "write",
    [
        lambda lines: "\n".join(lines).encode(),
        lambda lines: "\r\n\r\n".join(lines).encode("utf-8-sig"),
        lambda lines: "\n".join(lines).encode("utf-16"),
        lambda lines: f"[{','.join(lines)}]".encode(),
    ],
)
def test_json_gives_what_the_table_does(write, tmp_path):
    table = fruit()
    (tmp_path / "a.jsonl").write_bytes(write([*map(json.dumps, table.to_dict("records"))]))
    first, second = (Model("none").fit(data, "kind") for data in (table, tmp_path / "a.jsonl"))
    np.testing.assert_array_equal(first.embed(table), second.embed(tmp_path / "a.jsonl"))


def test_json_keeps_long_numbers_odd_separators_and_nested_names(tmp_path):
    lines = '{"id": 9007199254740993, "a": {"b": "x\u2028y \\ud83d"}}\n{"c": 1}'
    (tmp_path / "a.jsonl").write_text(lines, "utf-8")
    first = read_table(tmp_path / "a.jsonl", {}).frame.iloc[0]
    assert (first["id"], first["a.b"]) == (9007199254740993, "x\u2028y ?")


def test_a_text_weighs_as_much_as_the_other_columns_together():
    table = tickets().join(fruit()[["weight", "acidity"]])
    embedded = Model("none", "tfidf").fit(table, "topic", text="message").embed(table)
    assert [part.var(axis=0).sum() for part in np.hsplit(embedded, [2])] == pytest.approx([2, 2])


@pytest.mark.parametrize("top", ["message\n", ""])
@pytest.mark.filterwarnings("ignore:Read each line of .* as one text")
def test_a_lone_column_of_text_is_read_whole(top, tmp_path):
    model, path = Model("none", "tfidf").fit(tickets(), "topic", text="message"), tmp_path / "a.txt"
    texts = ['"my card', "a refund, please", "Message", 'size 5"']
    path.write_text(top + "\n".join(texts))
    np.testing.assert_array_equal(model.embed(path), model.embed(texts))
