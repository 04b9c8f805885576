"""What keeps large fits in proportion: samples, and work in blocks. Thresholds are scaled down."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from marginlearn import Covariance, Model, NeighborsClassifier
from marginlearn.data.encoders import table as _table_encoder
from marginlearn.data.encoders.table import TableEncoder
from marginlearn.evaluation._sampling import stratified_sample
from marginlearn.model import _fitting
from marginlearn.model._spaces import apply

from samples import blobs, peak_megabytes


@given(st.lists(st.integers(1, 200), min_size=2, max_size=40), st.integers(50, 500))
def test_a_sample_keeps_its_classes_in_proportion_and_large_enough_to_learn_from(sizes, most):
    labels, sizes = np.repeat(np.arange(len(sizes)), sizes), np.array(sizes)
    rows = stratified_sample(labels, min(most, len(labels)))
    counts = np.bincount(labels[rows], minlength=len(sizes))
    assert len(set(rows)) == len(rows)
    assert min(most, len(labels)) - len(sizes) <= len(rows) <= 1.2 * most + counts.max()
    kept, share = counts > 0, min(1, most / len(labels))
    assert (counts >= np.minimum(sizes, 10))[kept].all()
    assert (abs(counts - share * sizes) <= 1)[counts > 10].all()


@pytest.mark.slow
def test_a_method_is_chosen_on_a_sample_and_then_learns_every_row(monkeypatch):
    monkeypatch.setattr(_fitting, "_CHOSEN_ON_ROWS", 150)
    X, y = blobs(900)
    model = Model().fit(X, y, test=blobs(30))
    assert (model._fitted.n_validated, model.info()["n_items"]) == (150, 900)


def test_a_metric_is_applied_in_blocks_with_no_float64_copy_of_all_rows():
    X = np.random.default_rng(0).standard_normal((100_000, 256), np.float32)
    metric = Covariance(n_components=2).fit(X[:1000])
    found = []
    assert peak_megabytes(lambda: found.append(apply(metric, X))) < X.nbytes / 1e6
    np.testing.assert_allclose(found[0][::997], X[::997] @ metric.components_.T, atol=1e-9)


def test_a_table_is_standardised_in_blocks_as_scikit_learn_does_it_whole(monkeypatch):
    monkeypatch.setattr(_table_encoder, "_BLOCK_CELLS", 100)
    X = blobs(70, 5)[0]
    X[::9, 3] = np.nan
    table = pd.DataFrame(X).add_prefix("x").assign(kind=["a", "b"] * 35)
    found = TableEncoder.fit(table, standardize=True).transform(table)
    expected = np.nan_to_num(StandardScaler().fit_transform(X))
    expected = np.insert(expected, 4, np.isnan(X[:, 3]), axis=1)
    assert found == pytest.approx(np.hstack([expected, np.tile(np.eye(2), (35, 1))]))


def test_a_vote_takes_no_memory_for_each_class():
    X, y = blobs(8000, 4, 4000)
    knn = NeighborsClassifier().fit(X, y)
    knn.predict(X[:300])
    assert peak_megabytes(lambda: knn.predict(X)) < 30  # A score for each would take 256 MB.


@pytest.mark.parametrize("offset", [0, 1e5])
def test_float32_vectors_are_stored_so_and_searched_as_closely_as_they_were_given(offset, tmp_path):
    X, y = blobs(300, 40)
    X = (X + offset).astype(np.float32)
    Model("none").fit(X, y).save(tmp_path / "single")
    model = Model.load(tmp_path / "single")
    assert model._fitted.pipeline.gallery.vectors.dtype == np.float32
    assert (
        Model("none").fit(X.astype(float), y)._fitted.pipeline.gallery.vectors.dtype == np.float64
    )
    expected = np.sort(cdist(X[:20], X))[:, :5].ravel()
    assert model.search(X[:20])["distance"].tolist() == pytest.approx(expected, rel=1e-6)
    assert model.search(X[:20].astype(float))["distance"].tolist() == pytest.approx(
        expected, abs=1e-5
    )
