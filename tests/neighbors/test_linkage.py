import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from marginlearn.neighbors import _linkage
from marginlearn.neighbors._linkage import best_cut, cluster_into, cluster_within

from samples import blobs


@pytest.mark.parametrize("at_once", [10, 2000])
@pytest.mark.parametrize("threshold", [0.5, 1.5, 4, 100])
def test_a_cut_gives_scikit_learns_clusters_whether_or_not_islands_are_set_apart(
    threshold, at_once, monkeypatch
):
    monkeypatch.setattr(_linkage, "_LINKED_AT_ONCE", at_once)
    X = blobs(600, 3, 12, apart=6)[0] + 1e6
    peer = AgglomerativeClustering(None, linkage="average", distance_threshold=threshold)
    assert cluster_within(X, threshold).tolist() == pd.factorize(peer.fit_predict(X))[0].tolist()


@pytest.mark.parametrize("count", [1, 5, 90])
def test_a_number_of_clusters_is_met_even_among_equal_rows(count):
    X = blobs()[0]
    expected = AgglomerativeClustering(count, linkage="average").fit_predict(X)
    assert cluster_into(X, count).tolist() == pd.factorize(expected)[0].tolist()
    assert len(set(cluster_into(np.ones((90, 2)), count))) == count


def test_the_best_cut_lies_in_the_gap_between_the_classes():
    X, y = np.array([[0], [1], [10], [11], [20], [21]], float), np.arange(6) // 2
    assert best_cut(X, y) == pytest.approx(5.5, abs=0.3)


@pytest.mark.parametrize("decimals", [0, 8], ids=["tied", "untied"])
def test_agreement_at_each_height_is_scikit_learns_adjusted_rand_index(decimals):
    X, y = blobs(60, 2, 6)
    tree = linkage(X.round(decimals), "average")
    heights = np.append(-1, tree[:, 2])
    found = _linkage._adjusted_rand(y, tree)[np.searchsorted(tree[:, 2], heights, "right")]
    expected = [adjusted_rand_score(y, fcluster(tree, each, "distance")) for each in heights]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_only_rows_that_hang_together_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(_linkage, "_LINKED_AT_ONCE", 10)
    monkeypatch.setattr(_linkage, "MOST_LINKED", 20)
    X = np.repeat(np.arange(30.0), 2)[:, None]
    assert cluster_within(X, 0.5).tolist() == X.ravel().tolist()
    for too_many in [lambda: cluster_within(X, 1.5), lambda: cluster_into(X, 3)]:
        with pytest.raises(ValueError, match=r"60 rows .* the limit is 20"):
            too_many()
