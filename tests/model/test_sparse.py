"""Wide sparse rows stay sparse, and the linear and kernel machines see them exactly."""

import numpy as np
import pytest
from scipy.sparse import csr_array, save_npz
from scipy.spatial.distance import pdist
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances
from sklearn.svm import SVC, LinearSVC

from marginlearn import Model
from marginlearn._base.errors import InputError

from samples import peak_megabytes

WIDTH = 1_000_000


def documents(n, seed):
    """Rows of 30 words. Six are drawn from the class's own forty, and the rest from all."""
    random, y = np.random.default_rng(seed), np.arange(n) % 3
    own = 1000 * (1 + random.integers(40, size=(n, 6)) + 40 * y[:, None])
    words = np.hstack([own, random.integers(1, WIDTH, (n, 24))]).astype(np.int32)
    X = csr_array(
        (np.ones(words.size), words.ravel(), np.arange(n + 1, dtype=np.int32) * 30), (n, WIDTH)
    )
    X.sum_duplicates()
    return X, y


X, Y = documents(300, 0)
X_TEST, Y_TEST = documents(150, 1)


@pytest.fixture(scope="module")
def model():
    return Model("linear-svm").fit(X, Y)


@pytest.mark.parametrize(
    ("method", "settings", "peer"),
    [
        ("linear-svm", {"C": 0.1}, LinearSVC(C=0.1)),
        ("svm", {"C": 3, "gamma": 0.02}, SVC(C=3, gamma=0.02)),
        ("logistic", {"C": 1}, LogisticRegression()),
    ],
)
def test_the_heads_answer_as_scikit_learns_do(method, settings, peer, tmp_path):
    Model(method).fit(X, Y, set=settings).save(tmp_path / "m")
    used = np.unique(X.indices)
    expected = peer.fit(X[:, used], Y).predict(X_TEST[:, used])
    assert (expected == Y_TEST).mean() > 0.95
    assert (Model.load(tmp_path / "m").predict(X_TEST)["prediction"] == expected).mean() > 0.98


def test_files_give_the_answers_of_the_matrix(model, tmp_path):
    for name, rows, y in [("train", X, Y), ("test", X_TEST, Y_TEST)]:
        dump_svmlight_file(rows, y, str(tmp_path / name))
    save_npz(tmp_path / "test.npz", X_TEST)
    expected = model.predict_proba(X_TEST).to_numpy()
    fitted = Model("linear-svm").fit(tmp_path / "train", test=tmp_path / "test")
    assert fitted.info()["test"]["model"]["accuracy"] > 0.95
    np.testing.assert_array_equal(model.predict_proba(tmp_path / "test.npz"), expected)
    with pytest.warns(UserWarning, match="check that both use one base"):
        np.testing.assert_array_equal(model.predict_proba(tmp_path / "test"), expected)


def test_distances_are_within_a_few_percent_of_the_exact_ones(model):
    exact = euclidean_distances(X)[np.triu_indices(len(Y), 1)]
    assert np.std(pdist(model.embed(X)) / exact) < 0.035


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "knn", "adapter", "blend"])
def test_every_job_works(method, tmp_path):
    model = Model(method).fit(X, Y, report=tmp_path / "a.html")
    assert model.evaluate(X_TEST, Y_TEST)["model"]["accuracy"] > (0.95 if method == "auto" else 0.5)
    assert model.add(X[:3] * 2, Y[:3]).remove([0]).search(X[:3] * 2, 1)["id"].tolist() == [
        300,
        301,
        302,
    ]
    assert model.cluster(X[:9], 3)["cluster"].nunique() == 3
    assert len(model.predict(X_TEST[:2].toarray(), reject=0.1)) == 2


@pytest.mark.slow
def test_memory_follows_the_entries_and_not_the_columns(model):
    rows, y = documents(6000, 2)  # 130,000 columns in use, which would be 6 GB.
    assert peak_megabytes(lambda: Model("linear-svm").fit(rows, y)) < 250


def test_a_faulty_matrix_is_refused(model):
    with pytest.raises(InputError, match="fitted on 1,000,000"):
        model.predict(X[:, 1:])
    (broken := X.copy()).data[broken.indptr[17]] = np.nan
    with pytest.raises(InputError, match="NaN or infinity in row 17 "):
        model.predict(broken)
