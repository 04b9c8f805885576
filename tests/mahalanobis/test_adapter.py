import warnings

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.preprocessing import normalize

from marginlearn.compute._threads import start_workers
from marginlearn.constraints import draw_pairs, draw_triplets
from marginlearn.evaluation import retrieval_scores
from marginlearn.mahalanobis import _cosine_losses as losses
from marginlearn.mahalanobis._adapter import LinearAdapter, objective

from samples import blobs, embeddings

X, Y = blobs(14, 5, 4)
Y[-1] = 9  # a row with no classmate
PAIRS, GRADES = np.array([[0, 1], [2, 3], [0, 5], [7, 8], [9, 2]]), np.array([0, 1, 1, 3, 2.5])
TRIPLETS = np.array([[0, 4, 1], [1, 5, 2], [4, 0, 7]])


def plain_contrast(Z, loss):
    total = 0
    for row in range(len(Z)):
        others = np.delete(np.arange(len(Z)), row)
        logits = Z[others] @ Z[row] / 0.1
        if (is_mate := Y[others] == Y[row]).any():
            total += logsumexp(logits) - (logsumexp if loss.is_nca else np.mean)(logits[is_mate])
    return total / len(Z)


def plain_triplets(Z, loss):
    return np.mean([np.log1p(np.exp((Z[a] @ Z[n] - Z[a] @ Z[p]) / 0.1)) for a, p, n in TRIPLETS])


def plain_pairs(Z, loss):
    grade = dict(zip(map(tuple, PAIRS), GRADES, strict=True))
    terms = []
    for closer, farther in zip(loss.closer, loss.farther, strict=True):
        (a, b), (c, d) = loss.rows[loss.pairs[[closer, farther]]]
        assert grade[a, b] > grade[c, d]
        terms.append(np.log1p(np.exp((Z[c] @ Z[d] - Z[a] @ Z[b]) / 0.1)))
    return np.mean(terms)


@pytest.mark.parametrize(
    ("make", "plain"),
    [
        (lambda random: losses.of_classes(Y, False, random), plain_contrast),
        (lambda random: losses.of_classes(Y, True, random), plain_contrast),
        (lambda random: losses.of_pairs(PAIRS, GRADES, random), plain_pairs),
        (lambda random: losses.of_triplets(TRIPLETS, random), plain_triplets),
    ],
)
def test_the_objective_equals_a_plain_loop_and_its_gradient_finite_differences(
    make, plain, workers
):
    loss, start = make(np.random.RandomState(0)), np.eye(5)
    W = start + 0.3 * np.random.default_rng(0).standard_normal((5, 5))

    def expected(W):
        return plain(normalize(X @ W.T), loss) + 0.02 * np.square(W - start).sum()

    value, gradient = objective(W, start, X[loss.rows], loss, 0.02, 0.1, workers)
    steps = 1e-6 * np.eye(25).reshape(25, 5, 5)
    slopes = [(expected(W + step) - expected(W - step)) / 2e-6 for step in steps]
    assert value == pytest.approx(expected(W))
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-6)


@pytest.mark.parametrize("n_components", [None, 14])
@pytest.mark.parametrize(
    "fit",
    [
        lambda adapter, X, y: adapter.fit(X, y),
        lambda adapter, X, y: adapter.fit(X[:32], y[:32]),  # fewer rows than features
        lambda adapter, X, y: adapter.fit_pairs(X, *draw_pairs(y, 2000)),
        lambda adapter, X, y: adapter.fit_triplets(X, draw_triplets(y, 2000)),
    ],
)
def test_it_removes_a_nuisance_from_new_rows(fit, n_components):
    (X, y), (new, labels) = embeddings(), embeddings(seed=1)
    embedded = fit(LinearAdapter(n_components=n_components), X, y).transform(new)
    assert embedded.shape == (400, n_components or 40)
    np.testing.assert_allclose(np.linalg.norm(embedded, axis=1), 1)
    before, after = (retrieval_scores(each, labels)["map_at_r"] for each in (new, embedded))
    assert after > before + 0.25


def test_a_heavy_penalty_leaves_cosine_distance():
    X, y = embeddings()
    np.testing.assert_allclose(
        LinearAdapter(1e4).fit(X, y).transform(X), normalize(X - X.mean(axis=0)), atol=1e-3
    )


def test_neither_threads_nor_units_change_the_result():
    X, y = embeddings(2100)
    results = []
    for n_jobs, unit in [(1, 1), (2, 2.0**200)]:
        with start_workers(n_jobs):
            results.append(LinearAdapter(max_iter=3).fit(X * unit, y).transform(X * unit))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", ["supcon", "nca"])
def test_a_loss_that_is_zero_to_rounding_from_the_start_is_no_failure(seed, loss):
    y = np.arange(12) % (6 if loss == "supcon" else 3)
    X = np.eye(40)[y] + 0.01 * np.random.default_rng(seed).standard_normal((12, 40))
    with warnings.catch_warnings(action="error"):
        adapter = LinearAdapter(adapter_loss=loss, temperature=0.06).fit(X, y)
    assert abs(adapter._losses[-1]) < 1e-6
