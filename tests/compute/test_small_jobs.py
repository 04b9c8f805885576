"""A small job does in NumPy what kernels do, and a short command imports little."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn import MetricKernelClassifier, Model
from marginlearn.compute._compiling import Deferred, compiled
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers, in_small_job, small_job
from marginlearn.evaluation import retrieval_scores

from samples import blobs, made_up_words, shop

FORMATS = Path(__file__).parents[1] / "model" / "formats"


@contextmanager
def sparing_kernels():
    """Act as in a process that has loaded none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Deferred, "is_spared", True)
        yield


@given(
    st.sampled_from([1, 3, 8, 9, 31, 64, 389]), st.sampled_from([1e-200, 1, 1e200]), st.booleans()
)
def test_a_search_gives_the_kernels_bits(width, unit, leaves_out):
    points = unit * np.random.default_rng(width).integers(0, 4, (50, width)) / 10  # with near ties
    groups, workers = np.arange(50) // 2 if leaves_out else None, Workers(1)
    expected = NeighborSearch(points, workers, groups).nearest(points, 48, workers, groups)
    with sparing_kernels():
        found = NeighborSearch(points, workers, groups).nearest(points, 48, workers, groups)
    np.testing.assert_array_equal(found.rows, expected.rows)
    np.testing.assert_array_equal(found.distances, expected.distances)


@pytest.mark.parametrize("where", [None, "aisle=toys"])
def test_a_search_of_documents_gives_the_kernels_bits(where):
    documents, clicks = shop(12)
    documents.loc[[1, 2, 3], "text"] = " ".join(made_up_words(500)), "a KX-1032", "a KX-1032"
    model = Model(encoder="tfidf").fit(documents)
    asked = {"query": [*clicks["query"][:4], "kx1032", made_up_words(500)[-1]], "where": where}
    expected = model.search(k=9, show="passage", **asked)
    with sparing_kernels():
        found = model.search(k=9, show="passage", **asked)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_retrieval_scores_are_the_same():
    X, y = blobs(90, 12, 4)
    expected = retrieval_scores(X[:, :2], y)
    with sparing_kernels():
        assert retrieval_scores(X[:, :2], y) == expected


@pytest.mark.parametrize("expand", [True, False])
def test_features_and_trees_give_the_kernels_bits_and_the_machine_nearly(expand):
    X, y = blobs(120, 5, 3)
    X[:, 3], X[:, 4] = X[:, 3] > 0, X[:, 4].round()
    model = MetricKernelClassifier(expand=expand, trees=True, n_steps=3).fit(X, y)
    rows = np.vstack([X, 3 * X[:20] + 0.1, np.full((1, 5), -1e300)])

    def stages():
        trees = model._forest.predict(rows, Workers(1))
        return model._features.transform(rows), trees, model.predict_proba(rows[:-1])

    expected = stages()
    with sparing_kernels():
        found = stages()
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[2], expected[2], atol=1e-11)


def test_only_a_small_job_spares_a_kernel_and_its_helper_threads_know(workers):
    kernel = compiled(lambda: 1)
    with small_job():
        assert workers.map(lambda _: kernel.is_spared, range(200)) == [True] * 200
    assert workers.map(lambda _: in_small_job(), range(200)) == [False] * 200
    assert not kernel.is_spared


def modules_after(*command):
    script = f"""
import sys
from marginlearn.cli import main
try:
    main({[*map(str, command)]})
except SystemExit as exit:
    print("\\n", exit.code, *sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    status, *modules = done.stdout.splitlines()[-1].split()
    assert (status, done.stderr) == ("None", "")
    return set(modules)


@pytest.mark.parametrize(
    "name", ["v3-metric-kernel", pytest.param("v1-lmnn", marks=pytest.mark.slow)]
)
def test_a_small_prediction_imports_no_compiler_and_no_learner(name):
    found = modules_after("predict", FORMATS / f"{name}.model", FORMATS / "rows.csv")
    assert "pandas" in found
    assert found.isdisjoint(["numba", "torch", "sklearn.metrics", "scipy.stats", "scipy.optimize"])


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["", "from scipy.stats import mode"])
def test_scipys_statistics_work_after_they_were_deferred(meanwhile):
    script = f"""
import importlib, scipy
from marginlearn.cli import _importing
_importing.import_module = lambda name: (
    name == "sklearn.base" and exec({meanwhile!r}), importlib.import_module(name)
)[1]
_importing.import_sklearn_lightly()
from sklearn.metrics import roc_auc_score
print(scipy.stats.rankdata([5, 1]).tolist(), roc_auc_score([0, 1], [1, 2]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[2.0, 1.0] 1.0\n", "")


def test_info_imports_no_library_of_tables_or_models(tmp_path):
    Model.load(FORMATS / "v3-metric-kernel.model").save(tmp_path / "m")
    assert modules_after("info", tmp_path / "m").isdisjoint(["pandas", "scipy", "sklearn"])
