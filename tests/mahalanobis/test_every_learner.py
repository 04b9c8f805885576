"""What holds for every learner of a metric. Add a new one to one of the lists."""

import copy
import json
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

from marginlearn import (
    ITML,
    LFDA,
    LMNN,
    LSML,
    MLKR,
    MMC,
    NCA,
    RCA,
    SCML,
    SDML,
    Covariance,
    EnergyClassifier,
    KernelMetric,
    MultiMetricLMNN,
    NeighborsClassifier,
    PairMetric,
    TripletMetric,
)
from marginlearn.compute._threads import Workers
from marginlearn.model.serialization.stored_types import from_tree, to_tree
from marginlearn.storage._tree import decode, encode

from samples import blobs, peak_megabytes

# These stay near Euclidean distance, so their distances keep the data's units.
IN_DATA_UNITS = [
    ITML(),
    ITML(form="diagonal"),
    LSML(n_triplets=500),
    LSML(n_triplets=500, form="diagonal"),
    SDML(),
    SDML(form="diagonal"),
    PairMetric(n_pairs=500),
    PairMetric(n_pairs=500, form="diagonal", regularizer="frobenius"),
    TripletMetric(n_triplets=500),
    TripletMetric(n_triplets=500, regularizer="trace"),
]
LINEAR = [
    LMNN(),
    LMNN(form="diagonal"),
    LMNN(n_components=1, n_passes=2),
    LMNN(solver="sdp"),
    Covariance(),
    Covariance(within_class=True, shrinkage="auto"),
    MMC(),
    MMC(shrinkage=0),
    MMC(form="diagonal"),
    NCA(),
    NCA(form="diagonal"),
    MLKR(),
    MLKR(1),
    RCA(),
    SCML(),
    LFDA(),
    LFDA(1, shrinkage=0.1),
    *IN_DATA_UNITS,
]
TRANSFORMERS = [*LINEAR, KernelMetric(LMNN(), rank=20), KernelMetric(LFDA(), n_landmarks=15)]
LEARNERS = [*TRANSFORMERS, EnergyClassifier(), MultiMetricLMNN()]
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


def among(learners):
    return pytest.mark.parametrize("learner", learners, ids=repr, indirect=True)


@pytest.fixture(params=LEARNERS, ids=repr)
def learner(request):
    return clone(request.param)


def answers(learner, rows):
    for method in ["transform", "decision_function", "predict_proba"]:
        if hasattr(learner, method):
            return getattr(learner, method)(rows)
    raise AssertionError


@parametrize_with_checks(LEARNERS)
@pytest.mark.filterwarnings("ignore::marginlearn._base.errors.SmallClassWarning")
@pytest.mark.slow
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.slow
def test_awkward_input_gives_finite_real_answers(learner, case):
    found = answers(learner.fit(AWKWARD[case], y), AWKWARD[case])
    assert found.dtype == np.float64
    assert np.isfinite(found).all()
    assert np.isfinite(getattr(learner, "objective_", 0))
    assert np.ptp(found, axis=0).any()


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_overall_scale_does_not_matter(learner, scale):
    unit = scale if repr(learner) in map(repr, IN_DATA_UNITS) else 1
    expected, found = (answers(learner.fit(rows, y), rows) for rows in (X, X * scale))
    np.testing.assert_allclose(pdist(found / unit), pdist(expected), atol=1e-6)


def test_the_same_fit_twice_gives_the_same_answers_on_any_number_of_threads(learner):
    twins = [clone(learner), clone(learner)]
    for n_jobs, twin in enumerate(twins, 1):
        twin.set_params(**{name: n_jobs for name in twin.get_params() if name.endswith("n_jobs")})
    np.testing.assert_array_equal(*(answers(twin.fit(X, y), X + 0.1) for twin in twins))


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(
    ("threaded", "n_rows", "summing"),
    [
        (NCA(max_iter=3), 1500, "add_up"),
        (NCA(max_iter=3, form="diagonal"), 2100, "add_up"),  # in float32
        (MLKR(max_iter=3), 2100, "add_up"),
        (LFDA(), 2100, "_local_forces"),
        (KernelMetric(NCA(max_iter=2), n_landmarks=100, rank=8), 1300, "project"),
        (EnergyClassifier(LMNN(max_iter=3)), 1300, "measure"),
        (MultiMetricLMNN(max_iter=1), 1300, "push"),
    ],
    ids=str,
)
def test_work_that_spans_several_tiles_gives_the_same_answers_on_any_number_of_threads(
    threaded, n_rows, summing, monkeypatch
):
    (rows, labels), found, divided, plain_map = blobs(n_rows), [], set(), Workers.map

    def noting_map(workers, function, tasks):
        if len(tasks := list(tasks)) > 2:
            divided.update(function.__qualname__.split("."))
        return plain_map(workers, function, tasks)

    monkeypatch.setattr(Workers, "map", noting_map)
    for n_jobs in (1, 3):
        settings = {name: n_jobs for name in threaded.get_params() if name.endswith("n_jobs")}
        found.append(answers(clone(threaded).set_params(**settings).fit(rows, labels), rows + 0.1))
    assert summing in divided
    np.testing.assert_array_equal(*found)


@among(LINEAR)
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
    if get_tags(learner).target_tags.required and not isinstance(learner, MLKR):
        with pytest.raises(ValueError, match="only one class, 'cat'"):
            learner.fit(X, ["cat"] * 90)


def test_a_fit_survives_pickling_copying_and_the_model_files_codec(learner):
    def stored(estimator):
        return json.dumps(encode(to_tree(estimator), "learner", arrays := {})), arrays

    text, arrays = stored(learner.fit(X, y))
    loaded = from_tree(decode(json.loads(text), arrays.get))
    for twin in [pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner), loaded]:
        np.testing.assert_equal(stored(twin), (text, arrays))
        np.testing.assert_array_equal(answers(twin, X + 0.1), answers(learner, X + 0.1))


def test_the_callers_array_is_neither_changed_nor_kept(learner):
    rows = X.copy()
    before = answers(learner.fit(rows, y), X)
    np.testing.assert_array_equal(rows, X)
    rows[:] = 0
    np.testing.assert_array_equal(answers(learner, X), before)


@among([*(each for each in LEARNERS if hasattr(each, "verbose")), EnergyClassifier(LMNN())])
def test_progress_is_shown_on_request_only(learner, capsys):
    learner.fit(X, y)
    assert capsys.readouterr() == ("", "")
    learner.set_params(**{name: True for name in learner.get_params() if name.endswith("verbose")})
    learner.fit(X, y)
    assert capsys.readouterr().err.strip()


@among([each for each in TRANSFORMERS if not isinstance(each, MLKR)])
def test_it_works_in_a_grid_search_on_frames_with_text_labels(learner):
    frame, labels = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])[y]
    pipeline = make_pipeline(learner, NeighborsClassifier()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"neighborsclassifier__n_neighbors": [1, 5]}, cv=3)
    assert search.fit(frame, labels).best_score_ > 0.6
    assert search.best_estimator_[0].transform(frame).columns[0] == f"{pipeline.steps[0][0]}0"


@among([LSML(), MLKR(max_iter=1), RCA(), SCML(), SDML()])
@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.slow
def test_it_holds_no_matrix_of_all_pairs(learner):
    rows, labels = blobs(10_000)
    learner.fit(rows[:2500], labels[:2500])  # Compiling takes memory too.
    assert peak_megabytes(lambda: learner.fit(rows, labels)) < 40  # That one would take 400.
