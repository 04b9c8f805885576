"""What holds for every linear learner. Add a new one to LEARNERS."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import mahalanobis, pdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import LMNN, Covariance, NeighborsClassifier

from samples import blobs

LEARNERS = [
    LMNN(),
    LMNN(form="diagonal"),
    LMNN(n_components=1, n_passes=2),
    Covariance(),
    Covariance(within_class=True, shrinkage="auto"),
]
X, y = blobs()
AWKWARD = {
    "a constant column": np.column_stack([X, np.full(90, 0.1)]),
    "a sum of two columns": np.column_stack([X, X[:, 0] + X[:, 1]]),
    "more columns than rows": blobs(90, 200, apart=0.2)[0],
    "equal rows in different classes": np.repeat(X[:45], 2, axis=0),
    "a column that is the label": np.column_stack([X, y]),
    "one feature": X[:, :1],
    "integers": X.round().astype(int),
    "booleans": X > 0,
    "float32 far from the origin": (X + 1e5).astype(np.float32),
}


@pytest.fixture(params=LEARNERS, ids=repr)
def learner(request):
    return clone(request.param)


@parametrize_with_checks(LEARNERS)
@pytest.mark.filterwarnings("ignore::marginlearn._base.errors.SmallClassWarning")
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_input_gives_a_finite_real_map(learner, case):
    embedded = learner.fit_transform(AWKWARD[case], y)
    assert embedded.dtype == np.float64
    assert np.isfinite(embedded).all()
    assert np.isfinite(learner.objective_)
    assert np.ptp(embedded, axis=0).any()


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_overall_scale_does_not_matter(learner, scale):
    expected = pdist(learner.fit_transform(X, y))
    np.testing.assert_allclose(pdist(learner.fit_transform(X * scale, y)), expected, atol=1e-6)


def test_the_same_fit_twice_gives_the_same_matrix(learner):
    np.testing.assert_array_equal(
        learner.fit(X, y).components_, clone(learner).fit(X, y).components_
    )


def test_transform_matrix_and_pair_distance_tell_one_story(learner):
    M = learner.fit(X, y).get_mahalanobis_matrix()
    expected = [mahalanobis(a, b, M) for a, b in zip(X[:10], X[10:20], strict=True)]
    embedded = learner.transform(X)
    np.testing.assert_allclose(learner.pair_distance(X[:10], X[10:20]), expected)
    np.testing.assert_allclose(np.linalg.norm(embedded[:10] - embedded[10:20], axis=1), expected)


def test_nan_equal_rows_and_one_class_are_errors_that_say_so(learner):
    with pytest.raises(ValueError, match="NaN"):
        learner.fit(np.where(X > 3, np.nan, X), y)
    with pytest.raises(ValueError, match="equal"):
        learner.fit(np.ones_like(X), y)
    if get_tags(learner).target_tags.required:
        with pytest.raises(ValueError, match="only one class, 'cat'"):
            learner.fit(X, ["cat"] * 90)


def test_fitted_attributes_survive_pickling_and_copying(learner):
    learner.fit(X, y)
    for twin in [pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner)]:
        np.testing.assert_equal(vars(twin), vars(learner))


def test_it_works_in_a_grid_search_on_frames_with_text_labels(learner):
    frame, labels = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])[y]
    pipeline = make_pipeline(learner, NeighborsClassifier()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"neighborsclassifier__n_neighbors": [1, 5]}, cv=3)
    assert search.fit(frame, labels).best_score_ > 0.6
    assert search.best_estimator_[0].transform(frame).columns[0] == f"{pipeline.steps[0][0]}0"
