import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from marginlearn import SCML
from marginlearn.constraints import draw_triplets

from samples import blobs, signal_among_noise

X, y = blobs()


def gaps(scml, triplets):
    """For each triplet and direction, the closer pair's squared distance less the farther's."""
    anchors, closer, farther = (X @ scml.basis_.T)[triplets.T]
    return (anchors - closer) ** 2 - (anchors - farther) ** 2


def objective(scml, triplets):
    hinges = np.maximum(1 + gaps(scml, triplets) @ scml.weights_, 0)
    return hinges.mean() + scml.sparsity * scml.weights_.sum()


@pytest.mark.parametrize(("tol", "allowed"), [(1e-3, 0.01), (1e-6, 0.001)])
@pytest.mark.parametrize("basis", [None, np.random.default_rng(0).normal(size=(30, 4))], ids=type)
@pytest.mark.parametrize("count", [60, 600])
def test_it_reaches_cvxpys_optimum_with_few_directions(count, basis, tol, allowed):
    triplets = draw_triplets(y, count)
    scml = SCML(basis=basis, tol=tol, max_iter=5000).fit_triplets(X, triplets)
    w = cp.Variable(len(scml.basis_), nonneg=True)
    loss = cp.sum(cp.pos(1 + gaps(scml, triplets) @ w)) / count
    best = cp.Problem(cp.Minimize(loss + 0.01 * cp.sum(w))).solve()
    assert scml.objective_ == pytest.approx(objective(scml, triplets))
    assert scml.objective_ == pytest.approx(best, rel=allowed)
    assert np.mean(scml.weights_ == 0) > 0.2
    M = scml.basis_.T * scml.weights_ @ scml.basis_
    np.testing.assert_allclose(scml.get_mahalanobis_matrix(), M, atol=1e-9)


def test_labels_give_the_triplets_of_target_neighbours_and_nearest_impostors():
    D, triplets = cdist(X, X), []
    for row, order in enumerate(D.argsort(axis=1)[:, 1:]):
        own, others = order[y[order] == y[row]], order[y[order] != y[row]]
        triplets += [(row, closer, farther) for closer in own[:2] for farther in others[:4]]
    scml = SCML(n_neighbors=2, n_impostors=4).fit(X, y)
    assert scml.objective_ == pytest.approx(objective(scml, np.array(triplets)))


def test_a_class_of_one_row_is_named_and_is_only_an_impostor():
    with pytest.warns(UserWarning, match="Class '7' has 1 row"):
        assert np.isfinite(SCML().fit(X, [7, *y[1:]]).components_).all()


def test_it_finds_the_signal_among_noise():
    (rows, labels), (new, truth) = (signal_among_noise(400, seed=seed) for seed in (0, 1))
    plain, learned = (
        KNeighborsClassifier().fit(embed(rows), labels).score(embed(new), truth)
        for embed in (np.asarray, SCML().fit(rows, labels).transform)
    )
    assert learned > plain + 0.1


@pytest.mark.parametrize("basis", [np.eye(3), np.zeros((2, 4))])
def test_a_basis_that_does_not_fit_is_refused(basis):
    with pytest.raises(ValueError, match="give directions of 4 numbers"):
        SCML(basis=basis).fit(X, y)
