"""ONNX Runtime's answers from an exported file are the model's own."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.data import read_items, read_table
from marginlearn.model.exporting import graph

from samples import blobs, fruit

FORMATS = Path(__file__).parent / "formats"
ROWS = pd.read_csv(FORMATS / "rows.csv")
REFUSED = ("energy", "multi-metric")
FROZEN = sorted(path.stem for path in FORMATS.glob("*v[123]-*.model"))
TABLES = [name for name in FROZEN if name.startswith(("v", "numbers")) and name[3:] not in REFUSED]
QUICK = {
    *("v1-none", "v1-linear-svm", "v2-adapter", "v2-logistic"),
    *("v3-blend", "v3-lmnn+svm", "v3-metric-kernel", "v3-rfm"),
    *("numbers-v3-knn", "numbers-v3-metric-kernel", "numbers-v3-ridge"),
}
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|cannot show a coverage)")


def frozen(name):
    return Model.load(FORMATS / f"{name}.model")


class Exported:
    """A checked file, which is fed as its own metadata says."""

    def __init__(self, model, folder, **options):
        self.model, self.options, path = model, options, folder / "model.onnx"
        self.described = model.export(path, **options)
        onnx.checker.check_model(path, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, settings)

    def feed(self, rows):
        return {each["name"]: self.cells(rows, each) for each in self.described["inputs"]}

    def cells(self, rows, described):
        if isinstance(rows, np.ndarray):
            return rows.astype(float)
        column = rows[described["columns"][0]]
        if described["kind"] == "category":
            return column.astype("str").fillna("").to_numpy(object)
        if described["kind"] == "date":
            return (
                (pd.to_datetime(column, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(days=1)
            ).to_numpy()
        return np.array(column.tolist(), float)

    def run(self, feed):
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))

    def check(self, rows, feed=None, atol=1e-9):
        """Compare every output with the model's, for all rows, for one and for none."""
        feed, model = feed or self.feed(rows), self.model
        found, expected = self.run(feed), {"embedding": model.embed(rows)}
        if "coverage" in self.described:
            answers = model.predict(rows, **self.options)
            expected |= {name: answers[name].to_numpy() for name in ("prediction", "low", "high")}
        elif "prediction" in found:
            answers, chances = model.predict(rows), model.predict_proba(rows)
            expected["probabilities"] = chances.to_numpy()
            names = np.array(self.described.get("classes") or self.described["tags"], object)
            assert names.tolist() == chances.columns.tolist()
            given = found["prediction"].tolist()
            given = [";".join(names[each]) for each in given] if "tags" in self.described else given
            assert given == answers["prediction"].tolist()
            np.testing.assert_allclose(found["confidence"], answers["confidence"], atol=1e-6 + atol)
        assert [*found] == self.described["outputs"]
        for count in (None, 1, 0):
            found = self.run({name: each[:count] for name, each in feed.items()})
            for name, values in expected.items():
                np.testing.assert_allclose(found[name], values[:count], 1e-9, atol, err_msg=name)


def new_rows():
    """Rows with blanks, unknown categories and numbers far outside those of training."""
    rows = fruit(40, seed=5).assign(crate="c101")
    rows["picked"] = pd.date_range("2024-08-01", periods=40, freq="100h").astype(str)
    rows.loc[:3, "weight"] = [np.nan, -1e5, 1e9, 0]
    rows.loc[4:6, "skin"] = [None, "furry", "ROUGH"]
    rows.loc[7, "picked"] = None
    return pd.concat([rows, ROWS], ignore_index=True)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else slow) for n in TABLES]
)
def test_a_file_of_every_format_and_method_answers_as_the_model_does(name, tmp_path):
    Exported(frozen(name), tmp_path).check(new_rows())


@pytest.mark.parametrize("name", ["tags-knn", "tags-logistic", "tags-kernel-ridge"])
def test_tags_are_those_that_predict_gives(name, tmp_path):
    rows = json.loads((FORMATS / f"kinds-v3-{name}.json").read_text())["rows"]
    check_from_encoders_vectors(frozen(f"kinds-v3-{name}"), pd.DataFrame(rows), tmp_path)


def check_from_encoders_vectors(model, data, folder):
    """Feed each text or image as its encoder's vector, and a blank one as NaN."""
    exported, fitted = Exported(model, folder), model._fitted
    items, feed = read_items(fitted.schema, read_table(data, {})), {}
    for each in exported.described["inputs"]:
        column = items[each["columns"][0]]
        if not each["shape"]:
            feed[each["name"]] = column.to_numpy(object if each["kind"] == "category" else float)
            continue
        is_filled = np.array([cell is not None and str(cell) != "" for cell in column])
        feed[each["name"]] = vectors = np.full((len(column), *each["shape"]), np.nan)
        block = fitted.pipeline.encoder.blocks[column.name]
        vectors[is_filled] = block.transform(column[is_filled].tolist())
    exported.check(data, feed, atol=1e-5)  # The model weighs float32 vectors in float32.


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("items-v2-vectors", "items"),
        ("preprocessing-v3-plain", "preprocessing-v3"),
        pytest.param("preprocessing-v2-plain", "preprocessing-v2", marks=slow),
        *(pytest.param(f"items-v2-{n}", "items", marks=slow) for n in ["tfidf", "pixels", "pairs"]),
    ],
)
def test_texts_and_images_start_at_the_encoders_vectors(name, data, tmp_path):
    check_from_encoders_vectors(frozen(name), FORMATS / f"{data}.jsonl", tmp_path)


def test_a_released_model_of_an_array_takes_one_input(tmp_path):
    folder = Path(__file__).parents[1] / "released" / "7549e83"
    exported = Exported(Model.load(folder / "float32-array.model"), tmp_path)
    assert [(each.name, each.shape) for each in exported.session.get_inputs()] == [
        ("vectors", ["batch", 8])
    ]
    exported.check(np.load(folder / "data" / "array-queries.npy").astype(float))


def test_a_class_of_few_added_rows_is_predicted_by_the_nearest(tmp_path):
    new = ROWS[:2].assign(kind="quince", acidity=[3, 3.5], crate=["q1", "q2"])
    model = frozen("v2-logistic").add(new)
    assert "quince" in model.predict(new)["prediction"].tolist()
    Exported(model, tmp_path).check(pd.concat([new, new_rows()], ignore_index=True))


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 4, 20])
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("svm", {"C": 1, "kernel": "linear", "probability": True}),
        ("svm", {"C": 1, "gamma": 0.1, "kernel": "poly", "coef0": 1, "break_ties": True}),
        ("svm", {"C": 1, "gamma": 0.01, "kernel": "sigmoid"}),
        ("linear-svm", {"C": 1}),
        ("logistic", {"C": 1, "class_weight": "balanced"}),
        ("knn", {"n_neighbors": 40}),
        ("knn", {"metric": "cosine"}),
        ("blend", {}),
        ("metric-kernel", {"max_exact_rows": 100, "n_steps": 3}),
    ],
)
def test_every_setting_of_a_head_answers_as_the_model_does(method, settings, n_classes, tmp_path):
    X, y = blobs(300, n_classes=n_classes, apart=1)
    model = Model(method).fit(X[:240] + 3, y[:240] * 5, set=settings)
    Exported(model, tmp_path).check(X[200:] + 3)


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("kernel-lmnn", {"kernel": "linear", "rank": 4}),
        ("kernel-lmnn", {"kernel": "poly", "rank": 4}),
        *(("triplet", {"network": name, "max_steps": 5}) for name in ["mlp", "tanh", "adapter"]),
    ],
)
def test_every_setting_of_a_metric_embeds_as_the_model_does(method, settings, tmp_path):
    X, y = blobs(90)
    model = Model(method).fit(X[:60].astype(np.float32) + 3, y[:60], set=settings)
    Exported(model, tmp_path).check(X[60:] + 3)


@slow
@pytest.mark.parametrize("keyword", ["label", "target", "tags"])
def test_the_default_model_of_a_table_is_exported(keyword, tmp_path):
    table = fruit(300)
    answers = {
        "label": table["kind"] == "plum",
        "target": np.exp(table["weight"] / 100),  # whose long tail is fitted as a logarithm
        "tags": table["kind"] + ";" + table["skin"].fillna("bare"),
    }
    model = Model(time_budget=5).fit(table, **{keyword: answers[keyword].tolist()}, ignore="kind")
    Exported(model, tmp_path).check(new_rows())


def test_the_interval_has_the_coverage_that_is_asked_for(tmp_path):
    exported = Exported(frozen("numbers-v3-ridge"), tmp_path, coverage=0.5)
    assert exported.described["coverage"] == 0.5
    exported.check(ROWS)


def test_categories_match_in_any_letter_case_and_rare_ones_are_pooled(tmp_path):
    towns = ["McLean", "Évry", "SÃO PAULO", "straße", "strasse", "7", ""]
    table = pd.DataFrame({"town": towns * 150, "code": [f"K{n}" for n in range(1050)]})
    model = Model().fit(table, kind=dict.fromkeys(table, "category"))
    assert model._fitted.pipeline.encoder.table.pooled
    spelt = ["mcLEAN", "ÉVRY", "e\u0301vry", "São Paulo", "Straße", "STRASSE", "7.0", "", "Rome"]
    spelt += [" McLean", "Évry ", "7        "]
    rows = pd.DataFrame({"town": spelt, "code": [f"k{n}" for n in range(0, 1200, 100)]})
    Exported(model, tmp_path).check(rows)


@slow
def test_among_many_rows_at_one_distance_the_first_vote(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.integers(2, size=(900, 9)).astype(float), random.random(900)
    model = Model("knn").fit(X[:800], target=y[:800], set={"n_neighbors": 30})
    Exported(model, tmp_path).check(X[800:])


def test_a_column_may_have_the_name_of_an_output_or_of_an_inner_value(tmp_path):
    names = ["embedding", "embedding_input", "constant_1", "größe in m"]
    table = pd.DataFrame(blobs(30)[0], columns=names)
    exported = Exported(Model().fit(table), tmp_path)
    assert [each.name for each in exported.session.get_inputs()] == [
        "embedding_input_input",
        *names[1:],
    ]
    exported.check(table)


def test_the_file_describes_itself_and_uses_only_standard_operators(tmp_path):
    exported = Exported(frozen("v3-metric-kernel"), tmp_path)
    stored = exported.session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(text) for key, text in stored.items()} == exported.described
    kinds = {each["name"]: each["kind"] for each in exported.described["inputs"]}
    assert kinds.items() >= {"weight": "number", "skin": "category", "picked": "date"}.items()
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    assert {node.domain for node in nodes} == {"", "ai.onnx.ml"}


@pytest.mark.parametrize("head", REFUSED)
def test_a_head_that_cannot_be_exported_is_named_and_leaves_the_embedding(head, tmp_path):
    model = frozen(f"v1-{head}")
    with pytest.raises(InputError, match=f"head '{head}' cannot be exported; pass embedding_only"):
        model.export(tmp_path / "model.onnx")
    assert not [*tmp_path.iterdir()]
    exported = Exported(model, tmp_path, embedding_only=True)
    assert exported.described["outputs"] == ["embedding"]
    exported.check(ROWS)


def test_a_metric_that_cannot_be_exported_is_named(tmp_path):
    with pytest.raises(InputError, match="metric 'query-adapter' cannot be exported"):
        frozen("kinds-v3-documents").export(tmp_path / "model.onnx")


@slow
def test_other_distances_and_sparse_rows_are_refused(tmp_path):
    X, y = blobs(60)
    with pytest.raises(InputError, match="distance 'manhattan' cannot be exported"):
        Model("knn").fit(X, y, set={"metric": "manhattan"}).export(tmp_path / "model.onnx")
    wide = sparse.random_array((60, 100_000), density=0.002, rng=0, format="csr")
    with pytest.raises(InputError, match="sparse rows cannot be exported"):
        Model("logistic").fit(wide, y).export(tmp_path / "model.onnx")


def test_a_graph_that_is_too_large_or_a_full_disk_leaves_the_old_file(
    tmp_path, monkeypatch, full_disk
):
    model, path = frozen("v3-none"), tmp_path / "model.onnx"
    model.export(path)
    size = path.stat().st_size
    path.write_bytes(b"old")
    with pytest.raises(OSError, match=r"model\.onnx"), full_disk(100):
        model.export(path)
    monkeypatch.setattr(graph, "MOST_BYTES", size - 1)
    with pytest.raises(InputError, match="more than the 2 GB"):
        model.export(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_the_command_says_what_the_file_takes(run):
    outcome = run("export", FORMATS / "items-v2-tfidf.model", "-o", "texts.onnx")
    assert (outcome.status, outcome.err) == (0, "")
    assert "starts at the encoder's vectors: 'message' is not the text" in outcome.out
    onnx.checker.check_model("texts.onnx")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("v1-energy", ["-o", "new.onnx"], "pass --embedding-only"),
        ("v1-none", ["-o", "new.onnx", "--coverage", "0.5"], "--coverage is for numbers"),
        ("v1-none", ["-o", "my.model"], "would replace an input"),
        ("v1-none", ["-o", "absent/new.onnx"], "there is no folder"),
    ],
)
def test_the_command_refuses_in_one_line(name, flags, message, run):
    Path("my.model").write_bytes((FORMATS / f"{name}.model").read_bytes())
    outcome = run("export", "my.model", *flags)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
