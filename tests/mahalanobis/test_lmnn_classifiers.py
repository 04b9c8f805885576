import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.pipeline import make_pipeline

from marginlearn import LMNN, EnergyClassifier, MultiMetricLMNN, NeighborsClassifier
from marginlearn.mahalanobis._lmnn.multi_objective import MultiProblem
from marginlearn.mahalanobis._lmnn.objective import Problem

import reference
from samples import blobs


def energy(query, label, Z, y, targets, mu):
    D, total = np.square(Z - query).sum(axis=1), 0.0
    pulls = np.sort(D[y == label])[: targets.shape[1]]
    for pull in pulls:
        pushes = sum(max(1 + pull - far, 0) for far in D[y != label])
        total += ((1 - mu) * pull + mu * pushes) * targets.shape[1] / len(pulls)
    for i in np.flatnonzero(y != label):
        for j in targets[i][targets[i] >= 0]:
            total += mu * max(1 + np.square(Z[i] - Z[j]).sum() - D[i], 0)
    return total


def multi_objective(maps, X, y, targets, mu=0.5):
    total = 0.0
    for i in range(len(X)):
        D = np.square(np.einsum("nij,nj->ni", maps[y], X - X[i])).sum(axis=1)
        for j in targets[i][targets[i] >= 0]:
            total += (1 - mu) * D[j] + mu * np.maximum(1 + D[j] - D[y != y[i]], 0).sum()
    return total


@pytest.mark.parametrize("n_small", [0, 1, 2])
@pytest.mark.filterwarnings("ignore::marginlearn._base.errors.SmallClassWarning")
def test_energies_equal_a_plain_loop(n_small):
    (X, y), new = blobs(60, apart=1), blobs(seed=1)[0][:10]
    y[:n_small] = 3
    classifier = EnergyClassifier(LMNN(push_weight=0.3, n_passes=2)).fit(X, y)
    lmnn = classifier.lmnn_
    Z, targets = lmnn.transform(X), lmnn.target_neighbors_
    expected = np.array(
        [[energy(z, c, Z, y, targets, 0.3) for c in np.unique(y)] for z in lmnn.transform(new)]
    )
    np.testing.assert_allclose(-classifier.decision_function(new), expected)
    np.testing.assert_array_equal(classifier.predict(new), expected.argmin(axis=1))


def test_the_energy_rule_takes_only_an_lmnn():
    with pytest.raises(ValueError, match="must be an LMNN"):
        EnergyClassifier(NeighborsClassifier()).fit(*blobs())


def test_the_gradient_of_several_maps_equals_finite_differences(workers):
    (X, y), random = blobs(30, 3), np.random.default_rng(0)
    y[:2] = 3
    targets, maps = reference.target_neighbors(X, y, 3), 0.5 * random.standard_normal((4, 3, 3))
    problem = MultiProblem(Problem(X, y, targets, 0.5, workers), random.uniform(size=30))
    objective, impostors = problem.scan(maps)
    loss, gradient = problem.loss_and_gradient(maps, impostors)
    assert [objective, loss] == pytest.approx([multi_objective(maps, X, y, targets)] * 2)
    expected = approx_fprime(
        maps.ravel(), lambda flat: multi_objective(flat.reshape(maps.shape), X, y, targets)
    )
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize(("n", "n_components"), [(90, None), (90, 2), (1500, 1)])
def test_several_metrics_lower_the_objective_and_vote_by_each_rows_own(n, n_components):
    (X, y), new = blobs(n, apart=0.5), blobs(seed=1)[0][:30]
    multi = MultiMetricLMNN(n_components=n_components, validation_fraction=0, max_iter=3).fit(X, y)
    maps = multi.components_
    assert maps.shape == (3, n_components or 4, 4)
    assert multi.objective_ == pytest.approx(multi_objective(maps, X, y, multi.target_neighbors_))
    assert multi.objective_ < LMNN(n_components=n_components).fit(X, y).objective_
    expected = [reference.vote(np.einsum("nij,nj->ni", maps[y], X - q), y, 0, 3) for q in new]
    assert multi.predict(new).tolist() == expected


def test_several_metrics_beat_one_where_each_class_is_narrow_in_its_own_directions():
    random, y = np.random.default_rng(0), np.arange(1600) % 4
    X = random.standard_normal((1600, 12)) * np.where(np.arange(12) // 2 == y[:, None], 0.1, 1)
    multi, single = MultiMetricLMNN(), make_pipeline(LMNN(), NeighborsClassifier())
    scores = [each.fit(X[:800], y[:800]).score(X[800:], y[800:]) for each in (multi, single)]
    assert scores[0] > scores[1] + 0.1
    assert multi.n_iter_ - 1 == multi.validation_scores_.argmax() > 0
