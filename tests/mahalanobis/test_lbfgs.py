import itertools

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from marginlearn import ITML, LMNN, MMC, NCA, MultiMetricLMNN
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.mahalanobis._lbfgs import LBFGS, minimise

from samples import blobs

START, BEST = np.array([3.0, -2.0, 5.0]), np.array([1.0, 2.0, 3.0])


def bowl(x):
    return 1 + np.sum([1, 10, 100] * (x - BEST) ** 2), [2, 20, 200] * (x - BEST)


def solved(objective, tol):
    return minimise(objective, START, 5000, tol, lambda message: None)


@pytest.mark.parametrize("tol", [0, 1e-3])
@pytest.mark.parametrize(
    "objective",
    [
        lambda x: (np.nan, x),
        lambda x: (bowl(x)[0], x * np.nan),
        lambda x: bowl(x) if x is START else (np.nan, x * np.nan),
        lambda x: (bowl(x)[0], -bowl(x)[1]),
        lambda x: (1.0, x),
    ],
    ids=["NaN loss", "NaN gradient", "NaN after the start", "uphill gradient", "flat loss"],
)
def test_a_nan_or_a_failed_line_search_is_not_convergence(objective, tol):
    solution = solved(objective, tol)
    assert (solution.converged, solution.failed) == (False, True)


@pytest.mark.parametrize(
    "objective",
    [
        bowl,
        lambda x: (bowl(x)[0] - 1, bowl(x)[1]),
        lambda x: (float(np.float32(bowl(x)[0])), bowl(x)[1]),
        lambda x: (1 + np.abs(x - BEST).sum(), np.where(x > BEST, 1.0, -1.0)),
        lambda x: bowl(x) if x.min() > -2.1 else (np.inf, x * np.nan),
    ],
    ids=["smooth", "zero at best", "float32", "kinked", "behind a barrier"],
)
def test_a_search_that_rounding_stops_at_the_optimum_has_converged(objective):
    solution = solved(objective, 0)
    assert (solution.converged, solution.failed) == (True, False)
    np.testing.assert_allclose(solution.L, BEST, atol=1e-3)


@pytest.mark.parametrize(
    ("learner", "width"),
    [(each, 4) for each in [LMNN(), NCA(), MMC(), ITML(), LinearAdapter(), MultiMetricLMNN()]]
    + [(LMNN(), 220)],
    ids=str,
)
def test_every_learner_warns_when_its_loss_turns_to_nan(learner, width, monkeypatch):
    descend = LBFGS.descend

    def spoiled(self, objective, start):
        calls = itertools.count()
        return descend(self, lambda L: (np.nan, L) if next(calls) else objective(L), start)

    monkeypatch.setattr(LBFGS, "descend", spoiled)
    with pytest.warns(ConvergenceWarning, match="the loss became NaN") as caught:
        learner.fit(*blobs(300, width, apart=0.2))
    assert any(str(each.message).startswith(type(learner).__name__) for each in caught)
    assert not getattr(learner, "converged_", False)
