from functools import partial

import numpy as np
import pytest

from marginlearn import distances
from marginlearn.distances import check_metric

ROWS = np.random.default_rng(0).dirichlet(np.ones(4), 30)


@pytest.mark.parametrize(
    ("f", "samples"),
    [
        (distances.minkowski, ROWS),
        (distances.minkowski, np.linspace(0, 1e9, 30)[:, None]),
        (partial(distances.minkowski, p=np.inf), ROWS),
        (distances.earth_mover, ROWS),
        (distances.mahalanobis, ROWS[:, :3]),
        (distances.edit, ["", "a", "ab", "ab", "ba", "kitten"]),
    ],
)
def test_a_metric_is_not_refuted_and_not_called_proven(f, samples):
    found = check_metric(f, samples)
    assert all([found.non_negativity, found.identity, found.symmetry, found.triangle_inequality])
    assert "not a proof" in str(found)


def test_kl_is_not_symmetric():
    p, q = check_metric(distances.kl_divergence, ROWS).symmetry.counterexample
    assert abs(p @ np.log(p / q) - q @ np.log(q / p)) > 1e-3


@pytest.mark.parametrize(
    "f",
    [
        distances.cosine,
        lambda A, B: distances.minkowski(A, B) ** 2,
        partial(distances.minkowski, p=0.5),
    ],
)
def test_these_break_the_triangle_inequality(f):
    found = check_metric(f, ROWS)
    triangle = np.array(found.triangle_inequality.counterexample)
    D = f(triangle, triangle)
    assert D[0, 2] > D[0, 1] + D[1, 2]
    assert (found.verdict, found.symmetry.holds) == ("Not a metric.", True)


def test_a_low_rank_metric_is_only_a_pseudo_metric_though_no_two_samples_coincide():
    L = np.random.default_rng(1).standard_normal((2, 4))
    found = check_metric(partial(distances.mahalanobis, matrix=L.T @ L), ROWS)
    a, b = found.identity.counterexample
    assert np.linalg.norm(L @ (a - b)) < 1e-7 < 1e-3 < np.linalg.norm(a - b)
    assert "pseudo-metric" in found.verdict


def test_negative_distances_and_a_gap_to_itself_are_found():
    found = check_metric(lambda A, B: distances.minkowski(A, B) - 0.1, ROWS)
    assert not found.non_negativity.holds
    assert "though they are equal" in found.identity.evidence


@pytest.mark.parametrize(
    ("f", "samples", "message"),
    [
        (distances.minkowski, ROWS[:2], "give 3 to"),
        (lambda a, b: np.abs(a - b).sum(), ROWS, "matrix of all pairs"),
        (lambda A, B: np.full((30, 30), np.nan), ROWS, "NaN"),
    ],
)
def test_bad_input_is_named(f, samples, message):
    with pytest.raises(ValueError, match=message):
        check_metric(f, samples)
