"""The parts of clustering, beside SciPy, scikit-learn and plain loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from marginlearn.neighbors import _clustering, _sampled_linkage
from marginlearn.neighbors._cluster_count import modularity, silhouettes
from marginlearn.neighbors._cluster_summary import telling_words
from marginlearn.neighbors._clustering import find_clusters
from marginlearn.neighbors._linkage import after_merges, cluster_within
from marginlearn.neighbors._ward import ward_merges

from samples import blobs


@given(
    arrays(int, st.tuples(st.integers(1, 40), st.integers(1, 4)), elements=st.integers(-3, 3)),
    st.none() | st.integers(1, 12),
    st.sampled_from([2.0**-600, 2.0**600]),
)
def test_equal_points_stay_together_in_as_many_clusters_as_can_be(points, count, unit):
    found = find_clusters(points * 1.0, count)
    n_distinct = len(np.unique(points, axis=0))
    assert len(np.unique(np.column_stack([points, found]), axis=0)) == n_distinct
    assert found.tolist() == pd.factorize(found)[0].tolist()
    assert count is None or found.max() + 1 == min(count, n_distinct)
    assert find_clusters(points * unit, count).tolist() == found.tolist()


@pytest.mark.parametrize("count", [2, 9, 40])
def test_a_weight_in_wards_method_stands_for_copies(count):
    X = blobs(60)[0][np.random.default_rng(0).integers(60, size=200)]
    expected = pd.factorize(cut_tree(ward(X), count).ravel())[0]
    assert find_clusters(X, count, smooth=False).tolist() == expected.tolist()


def test_silhouettes_are_scikit_learns(workers):
    merges = ward_merges(X := blobs(50)[0], np.ones(50), workers)
    expected = [silhouette_score(X, after_merges(merges, count)) for count in range(2, 21)]
    assert silhouettes(X, merges, 20) == pytest.approx(expected)


def test_modularity_is_that_of_a_directed_graph():
    random, links = np.random.default_rng(0), np.zeros((30, 30))
    clusters, neighbors = random.integers(4, size=30), random.integers(30, size=(30, 3))
    np.add.at(links, (np.arange(30)[:, None], neighbors), 1 / 90)
    beyond_chance = links - np.outer(links.sum(axis=1), links.sum(axis=0))
    expected = beyond_chance[clusters == clusters[:, None]].sum()
    assert modularity(clusters, neighbors) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sizes", "width", "spread"), [([300, 150, 50, 30, 10], 10, 3), ([60] * 6, 100, 13)]
)
def test_uneven_or_noisy_clusters_are_found_as_well_as_by_the_peers(sizes, width, spread):
    X, y = make_blobs(sizes, width, cluster_std=spread, random_state=0)
    peers = KMeans(len(sizes), random_state=0), AgglomerativeClustering(len(sizes))
    best = max(adjusted_rand_score(y, peer.fit_predict(X)) for peer in peers)
    assert adjusted_rand_score(y, find_clusters(X, len(sizes))) > best - 0.01  # two points


@pytest.mark.parametrize("smooth", [True, False])
def test_a_sample_does_not_miss_a_tiny_distant_cluster(smooth, monkeypatch):
    monkeypatch.setattr(_clustering, "_SAMPLED", 300)
    X, y = make_blobs([2000, 1000, 3], 8, cluster_std=0.3, random_state=0)
    assert np.array_equal(find_clusters(X, 3, smooth=smooth), pd.factorize(y)[0])


@pytest.mark.parametrize("sizes", [[300, 200, 2, 1], [2] * 200, [300] + [2] * 100])
def test_linking_a_sample_finds_the_clusters_of_linking_all(sizes, monkeypatch):
    monkeypatch.setattr(_sampled_linkage, "_SAMPLED", 50)
    X = make_blobs(sizes, 8, cluster_std=0.1, random_state=0)[0]
    assert np.array_equal(_sampled_linkage.cluster_many_within(X, 1), cluster_within(X, 1))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["My CARD!", "my card", "my loan's", "my (loan\u2019s)"], ["card", "loan's"]),
        (["मेरा कार्ड", "मेरा कार्ड", "मेरा पैसा", "मेरा पैसा"], ["कार्ड", "पैसा"]),
        (["我要退款", "退款了吗", "忘记密码", "密码错误"], ["退款", "密码"]),
    ],
)
def test_words_are_whole_in_any_script(texts, expected):
    assert [words[0] for words in telling_words(texts, np.array([0, 0, 1, 1]))] == expected
