from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist
from scipy.stats import entropy, wasserstein_distance

from marginlearn.distances import cosine, earth_mover, edit, kl_divergence, mahalanobis, minkowski

random = np.random.default_rng(0)
A, B = random.standard_normal((5, 4)), random.standard_normal((9, 4))
HISTOGRAMS = random.multinomial(6, np.full(4, 0.25), 7)  # with empty bins


def pair_by_pair(f, items):
    return [[f(a, b) for b in items] for a in items]


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 500, np.inf])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_minkowski_is_the_norm_of_the_difference_at_any_scale(p, scale):
    expected = np.linalg.norm((A[:, None] - B) / 2, p, axis=2) * 2
    found = minkowski(A * scale, B * scale, p=p) / scale
    np.testing.assert_allclose(found[expected > 0.6], expected[expected > 0.6])


def test_cosine_equals_scipys_and_has_one_rule_for_zeros():
    np.testing.assert_allclose(cosine(A * 1e200, B * 1e-200), cdist(A, B, "cosine"))
    np.testing.assert_allclose(cosine([[0, 0], [3, 4]]), [[0, 1], [1, 0]])


def test_mahalanobis_equals_scipys():
    inverse, L = np.linalg.inv(np.cov(B.T)), A[:2]
    np.testing.assert_allclose(mahalanobis(A, B), cdist(A, B, "mahalanobis", VI=inverse))
    np.testing.assert_allclose(mahalanobis(A, B, matrix=L.T @ L), cdist(A @ L.T, B @ L.T))


@pytest.mark.parametrize("f", [minkowski, partial(minkowski, p=3), cosine, mahalanobis])
def test_float32_rows_far_from_the_origin_are_at_zero_from_themselves_in_any_batch(f):
    rows = (B + 1e4).astype(np.float32)
    together = f(rows)
    assert not np.diag(together).any()
    np.testing.assert_array_equal(np.vstack([f([row], rows) for row in rows]), together)


@pytest.mark.parametrize("positions", [None, [3, -1, 0.5, 10]])
def test_earth_mover_on_a_line_equals_scipys(positions):
    places = positions or range(4)
    expected = pair_by_pair(lambda p, q: 6 * wasserstein_distance(places, places, p, q), HISTOGRAMS)
    np.testing.assert_allclose(earth_mover(HISTOGRAMS, positions=positions), expected, atol=1e-12)


def cheapest_transport(histograms, cost):
    ones, eye = np.ones(len(cost)), np.eye(len(cost))
    sums = np.vstack([np.kron(eye, ones), np.kron(ones, eye)])
    return pair_by_pair(
        lambda p, q: linprog(cost.ravel(), A_eq=sums, b_eq=[*p, *q]).fun, histograms
    )


@pytest.mark.parametrize("unit", [1, 1e-12, 1e100])
def test_earth_mover_with_any_cost_equals_a_linear_program(unit):
    for cost, keywords in [
        (np.abs(A[:4]), {"cost": unit * np.abs(A[:4])}),
        (cdist(B[:4], B[:4]), {"positions": unit * B[:4]}),
    ]:
        found = earth_mover(HISTOGRAMS[:4], **keywords) / unit
        np.testing.assert_allclose(found, cheapest_transport(HISTOGRAMS[:4], cost), atol=1e-9)


def test_earth_mover_is_exact_on_a_grid_where_masses_and_costs_tie():
    random, grid = np.random.default_rng(1), np.indices((6, 6)).reshape(2, -1).T
    rows = [*random.multinomial(36, np.full(36, 1 / 36), 2), 36 * random.dirichlet(np.ones(36))]
    tied = random.integers(0, 4, (36, 36))
    for cost, keywords in [(cdist(grid, grid), {"positions": grid}), (tied, {"cost": tied})]:
        expected = cheapest_transport(rows, cost)
        np.testing.assert_allclose(earth_mover(rows, **keywords), expected, atol=1e-9)


def test_earth_mover_between_equal_masses_is_the_best_assignment():
    cost = np.random.default_rng(2).random((300, 300))
    cost[cost > 0.5] = 1e6  # as users forbid a move
    expected = cost[linear_sum_assignment(cost)].sum()
    np.testing.assert_allclose(earth_mover(np.ones((2, 300)), cost=cost), expected, rtol=1e-9)


def test_kl_equals_scipys_with_empty_bins_on_either_side():
    expected = pair_by_pair(entropy, HISTOGRAMS)
    assert np.isinf(expected).any()
    np.testing.assert_allclose(kl_divergence(HISTOGRAMS / 6), expected, atol=1e-12)


@given(st.lists(st.text("abé😀", max_size=6), min_size=1, max_size=4))
def test_edit_equals_the_recursive_definition_on_strings_and_tokens(words):
    @cache
    def plain(a, b):
        if not a or not b:
            return len(a + b)
        return min(plain(a[1:], b) + 1, plain(a, b[1:]) + 1, plain(a[1:], b[1:]) + (a[0] != b[0]))

    tokens = [[2 * letter for letter in word] for word in words]
    for items in [words, tokens, pd.Series(words), pd.DataFrame({"word": words})]:
        assert edit(items).tolist() == pair_by_pair(plain, words)


def test_tokens_of_different_types_differ():
    assert edit([["a", -1]], [[97, -2]]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: minkowski(A, p=0), "above 0"),
        (lambda: cosine(A, B[:, :2]), "4 columns and B has 2"),
        (lambda: minkowski([[np.nan]]), "NaN"),
        (lambda: mahalanobis([[0, 0]], matrix=[[1, 2], [2, 1]]), "negative eigenvalue -1,"),
        (lambda: mahalanobis([[0, 0]], matrix=[[1, 1], [0, 1]]), "not symmetric"),
        (lambda: earth_mover([[1, 1]], [[1, 2]]), "sums to 3 and another to 2"),
        (lambda: kl_divergence([[1, 1], [1, 2]]), "divide each by its total"),
        (lambda: kl_divergence([[-1, 2]]), "below 0"),
        (lambda: earth_mover([[0, 0]]), "no mass"),
        (lambda: earth_mover([[0, 1]], cost=[[0]]), "2 × 2"),
        (lambda: earth_mover([[0, 1]], positions=[0, 1, 2]), "each of 2 bins"),
        (lambda: edit("kitten", "sitting"), "single string"),
        (lambda: edit(["a", None]), "A contains a missing value in row 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
