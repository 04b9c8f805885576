import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import NeighborsClassifier, distances

from samples import peak_megabytes

random = np.random.default_rng(0)
ROWS, LABELS = random.dirichlet(np.ones(4), 340), random.choice(["a", "b", "c"], 40)
FUNCTIONS = [
    partial(distances.minkowski, p=3),
    partial(distances.mahalanobis, matrix=np.diag([1, 9, 0, 2])),
    partial(distances.earth_mover, positions=[0, 5, 1, 2.5]),
    lambda A, B: cdist(A, B, "canberra"),
]
NAMES = ["minkowski", "cosine", "mahalanobis", "earth_mover", "kl_divergence"]


@parametrize_with_checks(
    [NeighborsClassifier(metric=name) for name in ["manhattan", "cosine", "mahalanobis"]]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", [*NAMES, distances.cosine, *FUNCTIONS])
@pytest.mark.parametrize("n_jobs", [1, 4])
def test_neighbours_are_the_smallest_entries_of_the_distances_own_matrix(metric, n_jobs):
    f, known = metric if callable(metric) else getattr(distances, metric), ROWS[:40]
    knn = NeighborsClassifier(5, metric=metric, n_jobs=n_jobs).fit(known, LABELS)
    for found, D in [
        (knn.kneighbors(ROWS[40:]), f(ROWS[40:], known)),
        (knn.kneighbors(), f(known, known) + np.diag(np.full(40, np.inf))),
    ]:
        np.testing.assert_allclose(found[0], np.sort(D)[:, :5])
        np.testing.assert_array_equal(found[1], np.argsort(D)[:, :5])


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda w: pd.DataFrame({"word": w})])
@pytest.mark.parametrize("metric", ["edit", distances.edit])
def test_strings_are_classified_with_ties_going_by_row(wrap, metric):
    words, labels = ["cat", "cot", "cut", "house", "mouse", "louse"], [*"aaabbb"]
    knn = NeighborsClassifier(2, metric=metric)
    assert cross_val_score(knn, wrap(words), labels, cv=3).mean() == 1
    knn = pickle.loads(pickle.dumps(knn.fit(wrap(words), labels)))
    assert knn.predict(wrap(["cit", "douse"])).tolist() == ["a", "b"]
    assert knn.kneighbors(wrap(["cit"]), 4)[1].tolist() == [[0, 1, 2, 3]]
    assert knn.kneighbors(wrap(["cit"]))[1].tolist() == [[0, 1]]


def test_a_zero_vector_has_the_same_cosine_distances_as_in_the_function():
    rows = [[0, 0], [1, 0], [-1, 0]]
    found, _ = NeighborsClassifier(metric="cosine").fit(rows, [0, 1, 2]).kneighbors(rows)
    np.testing.assert_allclose(found, np.sort(distances.cosine(rows)))


def test_all_pairs_are_never_held_at_once():
    rows = random.standard_normal((4000, 2))
    knn = NeighborsClassifier(metric="manhattan").fit(rows, rows[:, 0] > 0)
    assert peak_megabytes(lambda: knn.predict(rows)) < 64  # They would take 128 MB.


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("cosin", "Did you mean 'cosine'"),
        ("earth_mover", "divide each by its total"),
        (partial(distances.minkowski, p=-1), "above 0"),
        (lambda a, b: np.abs(a - b).sum(), "matrix of all pairs"),
    ],
)
def test_a_bad_metric_is_named_at_fit(metric, message):
    with pytest.raises(ValueError, match=message):
        NeighborsClassifier(metric=metric).fit(np.array([[1, 2], [3, 4]]), [0, 1])
