"""The parts of a linker, each against a plain loop or a library."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, minimize
from scipy.sparse import csr_array, random_array
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from marginlearn import Linker
from marginlearn.linking import _candidates
from marginlearn.linking._entities import _Linkage
from marginlearn.linking._gap import gap_in
from marginlearn.linking._graph import Graph
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._links import _rows_of, assign
from marginlearn.linking._logistic import Design, Prior, fit_logistic
from marginlearn.linking._overlap import cosines, overlap, seek_codes
from marginlearn.linking._rivals import Competition, Multiplicity, _Leaders
from marginlearn.linking._scores import best_threshold
from marginlearn.linking._text import as_bytes, folded, from_bytes, grams_in
from marginlearn.report._differences import marked

from samples import catalogues, customers

SEEDS = st.integers(0, 10**6)


def texts(*values):
    return pd.Series(values, dtype="str")


def dataset_of(*tables, **settings):
    return Linker().fit(*tables, **settings)._state.dataset(Jobs())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Müller-Lüdenscheidt, José", "MULLER LUDENSCHEIDT jose"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("ΟΔΥΣΣΕΑΣ", "Οδυσσέας"),
        ("Пётр", "петр"),
        ("مُحَمَّد ٣٤", "محمد 34"),
        ("ＳＯＮＹ　ｶﾒﾗ", "sony カメラ"),  # noqa: RUF001
        ("KX-TG/1032", "kxtg1032"),
        ("v6.0", "V6"),
        ("2,5 mg", "2.5 mg"),
        ("محـــمد علی", "محمد علي"),
    ],
)
def test_spellings_of_one_text_fold_alike(one, other):
    first, second = folded(texts(one, other))
    assert first == second != ""


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("किला", "केला"),
        ("ข้าว", "ข่าว"),
        ("かき", "かぎ"),
        ("й", "и"),
        ("2.5", "25"),
        ("1/2", "12"),
        ("1.0.5", "15"),
        ("C", "C++"),
        ("C#", "C"),
        ("A+", "A-"),
    ],
)
def test_a_mark_that_makes_another_word_is_kept(one, other):
    assert folded(texts(one, other)).is_unique


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=8), max_size=5))
def test_any_texts_are_folded_to_words_and_survive_as_bytes(values):
    assert from_bytes(*as_bytes(texts(*values))).tolist() == values
    assert all(each == " ".join(each.split()) for each in folded(texts(*values)))


@given(st.lists(st.text("abé東 ", max_size=6), min_size=1, max_size=5))
def test_texts_share_as_many_columns_as_3_grams(values):
    sets = [{f" {text} "[n : n + 3] for n in range(len(text))} for text in values]
    grams = grams_in(texts(*values))
    columns = [set(each) for each in np.split(grams.indices, grams.indptr[1:-1])]
    for a, b in itertools.product(range(len(values)), repeat=2):
        assert len(columns[a] & columns[b]) == len(sets[a] & sets[b])


@given(SEEDS)
def test_overlaps_equal_those_of_dense_rows(seed):
    random = np.random.default_rng(seed)
    X = (random.random((6, 9)) * (random.random((6, 9)) < 0.4)).astype(np.float32)
    left, right = random.integers(6, size=(2, 20))
    A, B, found = X[left], X[right], overlap(csr_array(X), left, csr_array(X), right)
    both, close = (A > 0) & (B > 0), {"rtol": 1e-5, "atol": 1e-6}
    np.testing.assert_allclose(cosines(csr_array(X), left, right), (A * B).sum(1), **close)
    np.testing.assert_allclose(found.shared, (A * both).sum(1), **close)
    np.testing.assert_allclose(found.rarest_shared, (A * both).max(1), **close)
    for side, own in enumerate([A, B]):
        covered = (own**2 * both).sum(1) / np.maximum((own**2).sum(1), 1e-30)
        np.testing.assert_allclose(found.covered[side], covered, **close)
        np.testing.assert_allclose(found.unshared[side], (own * ~both).sum(1), **close)
        np.testing.assert_allclose(found.rarest_unshared[side], (own * ~both).max(1), **close)


def test_a_code_is_found_however_it_is_spaced_and_wherever_it_stands():
    names = ["phone kxtg1032", "KX TG 1032 phone", "phone xkxtg1032s", "phone kxtg9999", "phone"]
    codes = dataset_of({"name": names}).corpus.codes
    whole, missing, begun = seek_codes(codes, np.zeros(4, np.int64), np.arange(1, 5))
    assert (whole.tolist(), missing.tolist()) == ([1, 1, 0, 0], [0, 0, 1, 1])
    assert begun.tolist() == [1, 1, 0.5, 0]


def test_the_candidates_hold_each_records_nearest_by_brute_force():
    dataset = dataset_of(*catalogues()[:2], id="sku")
    left, right = dataset.candidates.sides
    similarities = (dataset.corpus.grams[left] @ dataset.corpus.grams[right].T).toarray()
    nearest = np.argsort(-similarities, axis=1)[:, :2].ravel() + right.start
    assert (dataset.candidates.find(np.stack([np.arange(left.stop).repeat(2), nearest])) >= 0).all()
    assert len(dataset.candidates) <= _candidates.N_CANDIDATES * right.stop


def test_records_whose_every_term_is_common_still_get_candidates():
    n = _candidates._MOST_ENTRIES + 500
    terms = csr_array(np.ones((n, 2), np.float32))
    index = _candidates.InvertedIndex.of(terms, np.arange(n))
    queries, found = index.nearest(terms, terms, np.array([0, 400]))
    assert np.bincount(queries)[[0, 400]].tolist() == [_candidates.N_CANDIDATES] * 2
    assert (queries != found).all()


def test_logistic_regression_without_a_prior_mean_is_scikit_learns():
    random = np.random.default_rng(0)
    X, S = (
        random.normal(size=(5000, 4)),
        csr_array(random_array((5000, 30), density=0.1, rng=random)),
    )
    y, weights = random.random(5000) < expit(X[:, 0] + S @ np.arange(30) / 9), random.random(5000)
    ours = fit_logistic(Design(X, S), y * 1.0, weights, Prior(np.zeros(34), np.full(34, 2.0)))
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10, max_iter=1000)
    peer.fit(np.hstack([X, S.toarray()]), y, weights)
    np.testing.assert_allclose(ours, peer.coef_[0], atol=2e-3)


@given(SEEDS)
def test_logistic_regression_minimises_its_objective_with_soft_labels_and_a_prior(seed):
    random = np.random.default_rng(seed)
    X, y, mean = random.normal(size=(12, 3)), random.random(12), 5 * random.normal(size=3)
    precision = 0.1 + random.random(3)

    def loss(w):
        z = X @ w
        return (np.logaddexp(0, z) - y * z).sum() + precision @ (w - mean) ** 2 / 2

    ours = fit_logistic(Design(X), y, np.ones(12), Prior(mean, precision))
    assert loss(ours) <= minimize(loss, mean).fun + 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_competition_on_a_tree_gives_the_marginals_of_all_sets_of_links(seed, monkeypatch):
    monkeypatch.setattr("marginlearn.linking._rivals._ROUNDS", 80)
    random = np.random.default_rng(seed)
    graph = Graph.of([slice(0, 3), slice(3, 7)], np.array([[0, 0, 1, 1, 2], [3, 4, 4, 5, 4]]))
    logits, first, further = (
        random.normal(0, 2, 5),
        random.uniform(1, 9, 2),
        random.uniform(0.05, 1, 2),
    )
    sets, sides = np.array([*itertools.product([0, 1], repeat=5)]), (np.arange(7) >= 3) * 1
    counts = np.array([graph.sums(each) for each in sets])
    factors = np.where(counts > 0, first[sides] * further[sides] ** (counts - 1), 1)
    weights = np.exp(sets @ logits) * factors.prod(axis=1)
    found = Competition.of(graph, logits, Multiplicity(first, further))
    np.testing.assert_allclose(
        logits + found.of_pairs, logit(weights @ sets / weights.sum()), atol=1e-6
    )


@given(SEEDS)
def test_the_leaders_are_each_records_best_scores_even_among_ties(seed):
    random = np.random.default_rng(seed)
    graph = Graph.of([slice(0, 4), slice(4, 9)], random.integers([[0], [4]], [[4], [9]], (2, 14)))
    scores = random.integers(1, 4, len(graph)) / 4
    for record, found in enumerate(np.transpose(_Leaders.of(graph, scores, 0))):
        own = sorted(scores[(graph.ends == record).any(axis=0)], reverse=True)
        assert found.tolist() == [*own, 0, 0, 0][:3]


@given(SEEDS)
def test_the_assignment_gains_as_much_as_scipys_dense_one(seed):
    random = np.random.default_rng(seed)
    gains = random.random((5, 6)) * (random.random((5, 6)) < 0.4)
    left, right = gains.nonzero()
    chosen = assign(np.stack([left, right + 5]), gains[left, right])
    assert len(set(left[chosen])) == len(set(right[chosen])) == chosen.sum()
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert gains[left, right][chosen].sum() == pytest.approx(best)


@given(st.integers(1, 14), st.integers(1, 14))
def test_equal_rows_are_all_linked_and_all_to_all_unless_both_sides_are_many(m, n):
    rows, _, is_cut = _rows_of(np.array([[0], [1]]), np.repeat([0, 1], [m, n]))
    assert (set(rows[0]), set(rows[1])) == (set(range(m)), set(range(m, m + n)))
    assert len(set(zip(*rows, strict=True))) == rows.shape[1] == max(m, n) * min(m, n, 10)
    assert is_cut == (rows.shape[1] < m * n)


def clustered(P, apart=()):
    apart = np.array(apart, np.int64).reshape(-1, 2).T
    linkage = _Linkage(np.arange(len(P)), lambda ends: P[ends[0], ends[1]], apart, 0.5)
    return pd.factorize(
        linkage.merged(np.arange(len(P)), np.array(np.triu(P >= 0.5, 1).nonzero()))
    )[0]


@pytest.mark.parametrize("sizes", [(2, 1), (2, 2), (3, 3), (2, 9), (40, 40)])
def test_one_wrong_link_does_not_join_two_entities(sizes):
    truth = np.repeat([0, 1], sizes)
    P = np.where(truth[:, None] == truth, 0.98, 0.001)
    P[0, -1] = P[-1, 0] = 0.95
    assert clustered(P).tolist() == truth.tolist()


def test_a_record_that_is_like_a_thousand_others_gathers_them_within_the_rounds():
    linkage = _Linkage(
        np.arange(1000), lambda ends: np.full(ends.shape[1], 0.9), np.empty((2, 0), int), 0.5
    )
    star, chain = (
        np.stack([np.zeros(999, int), np.arange(1, 1000)]),
        np.stack([np.arange(999), np.arange(1, 1000)]),
    )
    assert [len(set(linkage.merged(np.arange(1000), each))) for each in (star, chain)] == [1, 1]


@given(SEEDS)
def test_rows_that_must_be_apart_never_share_an_entity(seed):
    random = np.random.default_rng(seed)
    P, apart = (
        np.triu(random.uniform(0.4, 1, (14, 14)), 1),
        random.permutation(14)[:6].reshape(3, 2),
    )
    found = clustered(P + P.T, apart)
    assert (found[apart[:, 0]] != found[apart[:, 1]]).all()
    assert len(set(found)) < 7


def test_the_gap_lies_between_two_modes_and_nowhere_in_a_tail_or_below_households():
    random = np.random.default_rng(0)
    others, zeros, none = random.normal(-13, 1.5, 9000), np.zeros(10_000), np.zeros(10_000, bool)
    high, low = (np.append(others, random.normal(*each, 1000)) for each in [(1, 2), (-4, 1)])
    assert -8 < gap_in(high, zeros, none) < -4
    assert -9 < gap_in(low, zeros + 1, none) < -5
    assert gap_in(high, zeros, ~none) == gap_in(low, zeros, none) == 0
    assert gap_in(random.exponential(3, 10_000) - 13, zeros, none) == 0


def test_the_threshold_is_the_best_for_the_expected_f1():
    p = np.random.default_rng(0).beta(0.2, 0.3, 5000)
    grid = np.arange(0.01, 1, 0.01)
    expected = [2 * p[p >= t].sum() / ((p >= t).sum() + p.sum()) for t in grid]
    assert best_threshold(p) == pytest.approx(grid[np.argmax(expected)], abs=0.011)


@given(st.text("aB1 ,İé", max_size=12), st.text("aB1 ,é", max_size=12))
def test_marking_differences_keeps_the_text_and_marks_nothing_beside_itself(text, other):
    assert "".join(span.text for span in marked(text, other)) == text
    assert not any(span.differs for span in marked(text, text))


def test_equal_rows_are_one_record():
    table = customers(30, 0)[0]
    dataset = dataset_of(pd.concat([table, table.map(str.upper)]))
    assert dataset.record_of.tolist() == [*range(30)] * 2
