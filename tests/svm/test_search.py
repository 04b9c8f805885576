import numpy as np
import pytest
from sklearn import svm

from marginlearn import SVC
from marginlearn.svm._kernel.search import SplitScorer

from samples import blobs


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "poly"}, {"class_weight": "balanced"}], ids=str
)
def test_the_search_scores_each_setting_as_a_fit_of_its_own_would(settings, workers):
    X, y = blobs(1500, 4, 5, apart=0.8)
    y = np.minimum(y, 2)
    scorer, Cs = (
        SplitScorer(SVC(**settings), X[:900], y[:900], X[900:], y[900:], workers),
        [0.1, 3, 30],
    )
    for gamma in [0.02, 0.1]:
        fits = [
            svm.SVC(C=C, gamma=gamma, break_ties=True, **settings).fit(X[:900], y[:900]) for C in Cs
        ]
        expected = [(fit.predict(X[900:]) == y[900:]).sum() for fit in fits]
        np.testing.assert_allclose(scorer.hits(gamma, Cs).sum(axis=1), expected, atol=2)
