from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import chisquare
from torch.utils.data import DataLoader, TensorDataset

from marginlearn.deep import (
    ClassBalancedSampler,
    HardTripletSampler,
    MagnetSampler,
    ReservoirTripletSampler,
)

from samples import blobs


def assert_follows(draws, odds):
    counts, odds = np.bincount(draws, minlength=len(odds)), np.asarray(odds, float)
    assert not counts[odds == 0].any()
    assert chisquare(counts[odds > 0], odds[odds > 0] / odds.sum() * len(draws)).pvalue > 1e-3


@given(st.lists(st.integers(1, 30), min_size=2, max_size=12), st.integers(2, 6), st.integers(2, 8))
def test_balanced_batches_are_full_distinct_and_hold_two_pairs(sizes, per_class, n_classes):
    assume(max(sizes) > 1)
    y, size = np.repeat([f"c{code}" for code in range(len(sizes))], sizes), per_class * n_classes
    sampler = ClassBalancedSampler(y, size, per_class)
    batches = list(sampler)
    assert len(batches) == len(sampler) == np.ceil(len(y) / size)
    for batch in batches:
        counts = np.unique(y[batch], return_counts=True)[1]
        assert len(batch) == len(set(batch)) == min(size, len(y))
        assert counts.max() <= sampler.per_class
        assert (counts > 1).sum() >= min(2, sum(size > 1 for size in sizes))


def test_classes_are_equally_likely_whatever_their_size_and_so_are_their_rows():
    sizes = np.array([4, 8, 16, 40, 4])
    y = np.repeat(np.arange(5), sizes)
    rows = np.concatenate(list(ClassBalancedSampler(y, 12, 4, n_batches=2000)))
    np.testing.assert_allclose(np.bincount(y[rows]) / len(rows), 0.2, rtol=0.06)
    assert_follows(rows[y[rows] == 3], y == 3)


def test_too_few_classes_give_more_rows_each():
    y = np.repeat([3, 70, 900], 100)
    sampler = ClassBalancedSampler(y, 16, 4)
    assert sampler.per_class == 6
    assert {tuple(sorted(Counter(y[batch]).values())) for batch in sampler} == {(4, 6, 6)}


def test_a_data_loader_gets_new_batches_each_epoch_and_the_same_for_the_same_seed():
    y = torch.arange(64) % 8

    def two_epochs(seed):
        sampler = ClassBalancedSampler(y, 8, 2, random_state=seed)
        loader = DataLoader(TensorDataset(torch.arange(64)), batch_sampler=sampler)
        return [[rows.tolist() for (rows,) in loader] for _ in range(2)]

    assert two_epochs(1) == two_epochs(1) != two_epochs(2)
    assert two_epochs(1)[0] != two_epochs(1)[1]


def test_hard_triplets_have_near_negatives_and_far_positives_with_the_stated_odds():
    X, y = blobs(19, apart=0.5)
    y[-1] = 3
    sampler, D = HardTripletSampler(y, 9, n_candidates=3, n_batches=2000), cdist(X, X)
    sampler.update(torch.tensor(X, requires_grad=True))
    anchors, positives, negatives = np.reshape(list(sampler), (-1, 3)).T
    assert_follows(anchors, y != 3)
    assert ((y[positives] == y[anchors]) & (y[negatives] != y[anchors])).all()

    def ranks(chosen, is_rival):
        return (is_rival & (D[anchors] < D[anchors, chosen, None])).sum(axis=1)

    assert_follows(ranks(negatives, y != y[anchors, None]), [1, 1, 1, 0])
    # The farthest of three draws among five positives. Rank 0 is the anchor itself.
    assert_follows(ranks(positives, y == y[anchors, None]), np.diff(np.arange(6) ** 3, prepend=0))


@pytest.fixture
def spots():
    """Six tight clusters on a line, of classes 0, 1, 2, 0, 1, 2."""
    spot = np.arange(60) % 6
    X = np.array([0, 1, 3, 7, 12, 20])[spot, None] + np.random.default_rng(0).normal(
        0, 0.01, (60, 1)
    )
    sampler = MagnetSampler(spot % 3, 2, 3, 4, n_batches=3000)
    sampler.update(X)
    return sampler, spot, X


def test_a_magnet_batch_is_a_seed_and_its_nearest_clusters_of_other_classes(spots):
    sampler, spot, _ = spots
    assert len(set(zip(sampler.clusters, spot, strict=True))) == len(set(sampler.clusters)) == 6
    batches = np.array(list(sampler))
    assert set(batches.ravel()) == set(range(60))
    expected = [(0, 1, 2), (1, 0, 2), (2, 1, 0), (3, 2, 4), (4, 3, 5), (5, 4, 3)]
    assert {*map(tuple, spot[batches])} == {tuple(np.repeat(each, 4)) for each in expected}
    assert_follows(spot[batches[:, 0]], np.ones(6))


def test_seeds_follow_the_cached_losses_and_unvisited_clusters_count_as_the_worst(spots):
    sampler, spot, X = spots
    seen = np.flatnonzero(spot < 5)[:40]
    sampler.record(seen, torch.full([40], 9.0))
    sampler.record(seen.tolist(), torch.tensor([1.0, 2, 3, 4, 0])[spot[seen]])
    for _ in range(2):  # The cache outlives the clusters.
        seeds = spot[[batch[0] for batch in sampler]]
        assert_follows(seeds, [1, 2, 3, 4, 0.01 * 14 / 6, 4])
        sampler.update(-X)


def test_magnet_copes_with_equal_rows_and_classes_smaller_than_k():
    y = np.array([0] * 10 + [1] * 3 + [2])
    sampler = MagnetSampler(y, 4)
    sampler.update(np.zeros((14, 2)))
    assert sampler.clusters.tolist() == y.tolist()
    assert [np.bincount(y[batch]).tolist() for batch in sampler] == [[8, 3, 1]]


@pytest.mark.parametrize("kind", [HardTripletSampler, MagnetSampler])
def test_mining_needs_finite_embeddings_of_every_row(kind):
    sampler = kind([0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"call update\(embeddings\) first"):
        list(sampler)
    with pytest.raises(ValueError, match="a row for each of the 4 labels"):
        sampler.update(np.eye(3))
    with pytest.raises(ValueError, match=r"NaN in row 2, .* lower the learning rate"):
        sampler.update([[0], [1], [np.nan], [2]])


@pytest.mark.parametrize("kind", [ClassBalancedSampler, HardTripletSampler, MagnetSampler])
@pytest.mark.parametrize(("y", "message"), [([1, 1], "one class"), ([1, 2, 3], "a single row")])
def test_labels_that_can_form_no_triplet_are_refused(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind(y)


RELEVANCE = np.array([[0, 4, 2, 1], [4, 0, 3, 0], [2, 3, 0, 6], [1, 0, 6, 0]])


def two_categories(**settings):
    """Items 0 to 3 and 4 to 7, with the same relevance within each."""
    sampler = ReservoirTripletSampler(lambda q, ks: RELEVANCE[q % 4, np.mod(ks, 4)], **settings)
    for item in range(8):
        sampler.add(item, "ab"[item // 4], RELEVANCE[item % 4].sum())
    return np.array([sampler.draw() for _ in range(6000)]).T


def test_queries_are_uniform_and_positives_follow_the_papers_acceptance_rule():
    queries, positives, negatives = two_categories(out_of_category=1)
    assert_follows(queries, np.ones(8))
    for query in range(4):
        assert_follows(positives[queries == query], RELEVANCE[query] / RELEVANCE.sum(axis=0))
        assert_follows(negatives[queries == query], np.arange(8) >= 4)


def test_a_set_share_of_negatives_is_from_outside_and_the_others_reach_the_margin():
    queries, positives, negatives = two_categories(out_of_category=0.3, margin=2)
    is_inside = negatives // 4 == queries // 4
    assert_follows(is_inside.astype(int), [0.3, 0.7])
    leads = RELEVANCE[queries % 4, positives % 4] - RELEVANCE[queries % 4, negatives % 4]
    assert leads[is_inside].min() == 2


def test_a_buffer_keeps_a_weighted_sample_of_the_stream():
    totals, left_out = np.array([1.0, 2, 5]), []
    for seed in range(1500):
        kept = set()
        sampler = ReservoirTripletSampler(
            lambda query, items, kept=kept: kept.update([query, *items]) or [1],
            2,
            random_state=seed,
        )
        for item, total in enumerate(totals):
            sampler.add(item, "only", total)
        sampler._try(is_outside=False)
        left_out += {0, 1, 2} - kept
    p = totals / totals.sum()
    odds = [
        sum(p[i] * p[j] / (1 - p[i]) for i, j in [(a, b), (b, a)])
        for a, b in [(1, 2), (0, 2), (0, 1)]
    ]
    assert_follows(left_out, odds)


def test_a_long_stream_gives_triplets_from_buffers_that_stay_small():
    lengths = []

    def relevance(query, items):
        lengths.append(len(items))
        return 1 / (1 + np.abs(np.subtract(items, query)))

    stream = ((number, number % 3, 1.0) for number in range(2000))
    triplets = np.array(list(ReservoirTripletSampler(relevance, 10).sample(stream)))
    assert (max(lengths), len(triplets)) == (9, pytest.approx(2000, abs=5))
    assert (triplets[:, 0] % 3 == triplets[:, 1] % 3).all()
