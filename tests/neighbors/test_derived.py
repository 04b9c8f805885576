import gc
import pickle
import weakref

import numpy as np
import pytest
from sklearn.base import clone

from marginlearn import (
    LFDA,
    EnergyClassifier,
    KernelMetric,
    MultiMetricLMNN,
    NearestClusterClassifier,
)

from samples import blobs


@pytest.mark.parametrize(
    ("unfitted", "method"),
    [
        (NearestClusterClassifier(), "predict_proba"),
        (EnergyClassifier(), "decision_function"),
        (MultiMetricLMNN(max_iter=1), "predict_proba"),
        (KernelMetric(LFDA(), rank=5), "transform"),
    ],
    ids=str,
)
def test_a_layout_is_renewed_by_a_fit_never_stored_and_freed_with_its_estimator(unfitted, method):
    (X, y), estimator = blobs(seed=1), clone(unfitted).fit(*blobs())
    stored = pickle.dumps(estimator)
    getattr(estimator, method)(X)
    assert len(pickle.dumps(estimator)) == len(stored)
    expected = getattr(clone(unfitted).fit(X, y), method)(X)
    np.testing.assert_array_equal(getattr(estimator.fit(X, y), method)(X), expected)
    alone = np.vstack([getattr(estimator, method)(row[None]) for row in X[:5]])
    np.testing.assert_allclose(alone, expected[:5], atol=1e-9)
    reference = weakref.ref(estimator)
    del estimator
    gc.collect()
    assert reference() is None
