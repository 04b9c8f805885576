import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

from samples import blobs

X, y = blobs(apart=1)
EXACT = [
    SVC(gamma=0.2, tol=1e-9),
    SVC(kernel="linear", tol=1e-9),
    NuSVC(gamma=0.2, tol=1e-9),
    SVR(gamma=0.2, tol=1e-9),
    NuSVR(gamma=0.2, tol=1e-9),
    OneClassSVM(gamma=0.2, tol=1e-9),
    LinearSVC(tol=1e-10),
    LinearSVC(loss="hinge", tol=1e-10, class_weight="balanced"),
    LinearSVC(penalty="l1", tol=1e-10),
]


def excused(estimator):
    """Name the checks that are expected to fail.

    scikit-learn's own SVMs are excused from these too; the next test replaces them.
    """
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ["dense", "sparse"]]
    reasons = dict.fromkeys(names * hasattr(estimator, "gamma"), "holds to tol, at a fixed gamma")
    if isinstance(estimator, NuSVC):
        reasons["check_class_weight_classifiers"] = "as in scikit-learn, it has no effect"
    return reasons


def values(machine, X):
    return getattr(machine, "decision_function", machine.predict)(X)


@parametrize_with_checks(
    [
        SVC(),
        SVC(kernel="linear"),
        SVC(kernel="precomputed"),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC(penalty="l1"),
    ],
    expected_failed_checks=excused,
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("machine", EXACT, ids=repr)
def test_a_weight_of_three_is_three_copies_and_a_weight_of_zero_is_none(machine):
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighed = clone(machine).fit(X, y, weights)
    repeated = clone(machine).fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    np.testing.assert_allclose(values(weighed, X), values(repeated, X), atol=1e-5)


@pytest.mark.parametrize("machine", [*filter(is_classifier, EXACT)], ids=repr)
def test_a_class_without_weight_is_left_out(machine):
    weighed, rest = clone(machine).fit(X, y, y != 1), clone(machine).fit(X[y != 1], y[y != 1])
    assert weighed.classes_.tolist() == [0, 2]
    np.testing.assert_array_equal(weighed.predict(X), rest.predict(X))
    if isinstance(machine, SVC):
        np.testing.assert_array_equal(X[weighed.support_], rest.support_vectors_)


@pytest.mark.parametrize(
    "machine", [*EXACT, SVC(probability=True), NuSVC(probability=True)], ids=repr
)
def test_every_fitted_attribute_survives_pickling_and_copying(machine):
    fitted = clone(machine).fit(X, y)
    fitted.predict(X)
    for twin in [pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)]:
        np.testing.assert_equal(vars(twin), vars(fitted))
        np.testing.assert_array_equal(values(twin, X), values(fitted, X))


@pytest.mark.parametrize("machine", [SVC(), SVR(), LinearSVC(), LinearSVR()], ids=repr)
def test_frames_and_lists_are_read_as_arrays_and_their_columns_are_checked(machine):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    expected = clone(machine).fit(X, y).predict(X)
    np.testing.assert_array_equal(
        clone(machine).fit(X.tolist(), [*y]).predict(X.tolist()), expected
    )
    fitted = clone(machine).fit(frame, pd.Series(y))
    np.testing.assert_array_equal(fitted.predict(frame), expected)
    assert fitted.feature_names_in_.tolist() == [*"abcd"]
    with pytest.raises(ValueError, match="must be in the same order"):
        fitted.predict(frame[[*"bacd"]])
    with pytest.raises(ValueError, match="contains NaN"):
        fitted.predict(frame.assign(c=np.nan))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fitted.predict(X)
    assert not hasattr(fitted.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("machine", [SVC(), NuSVC(), LinearSVC()], ids=repr)
def test_bad_labels_and_weights_are_named(machine):
    with pytest.raises(ValueError, match="only one class"):
        machine.fit(X, y * 0)
    with pytest.raises(ValueError, match="Row 0 has a negative weight"):
        machine.fit(X, y, y - 1)
    with pytest.raises(ValueError, match="Class '7' was not in the training labels"):
        machine.fit(X, y).functional_margin(X, y + 7)
