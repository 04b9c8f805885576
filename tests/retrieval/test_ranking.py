from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

from marginlearn.evaluation._ranking import ranking_scores
from marginlearn.retrieval import _adapter
from marginlearn.retrieval._index import WORD_WEIGHT, HybridIndex
from marginlearn.retrieval._passages import passages_of
from marginlearn.retrieval._terms import TermCounts, terms_of

WORDS = ["cat", "cats", "heat", "heating", "Héat", "KX-1032", "東京タワー", "हिन्दी", "a", "!"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)


def counted(text):
    return Counter(term for token in text.split() for term in terms_of(token))


def bm25(query, texts):
    counts = [counted(text) for text in texts]
    lengths = np.array([each.total() for each in counts])
    damping = 1.2 * (0.25 + 0.75 * lengths / (lengths.mean() or 1))
    found, most = np.zeros(len(texts)), 0
    for term, weight in (pair for token in query.split() for pair in terms_of(token).items()):
        frequency = np.array([each[term] for each in counts])
        n = np.count_nonzero(frequency)
        most += (idf := weight * np.log(1 + (len(texts) - n + 0.5) / (n + 0.5)))
        found += idf * frequency / (frequency + damping)
    return found / (most or 1)


@given(st.lists(st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=8), TEXTS, st.data())
def test_items_rank_by_their_nearest_passage_as_a_loop_ranks_them(items, query, data):
    texts, sizes = [text for item in items for text in item], np.array([*map(len, items)])
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    vectors = random.standard_normal((len(texts) + 1, 5)).astype(np.float32).astype(float)
    allowed, k = random.random(len(items)) < 0.8, data.draw(st.integers(1, 9))
    index = HybridIndex(vectors[1:].astype(np.float32), sizes, TermCounts.of(texts))
    found = index.search(index.queries(vectors[:1], [query]), k, allowed)

    weight = 2 * WORD_WEIGHT * (vectors[1:].var(axis=0).sum() or 1)
    squares = np.square(vectors[1:] - vectors[0]).sum(axis=1) + weight * (1 - bm25(query, texts))
    nearest = np.minimum.reduceat(squares, sizes.cumsum() - sizes)
    expected = [item for item in np.argsort(nearest) if allowed[item]][:k]
    assert found.items[0].tolist() == expected
    np.testing.assert_allclose(found.distances[0] ** 2, nearest[expected], rtol=1e-6)


def test_vectors_too_close_for_float32_are_still_ranked_exactly():
    vectors = 1e4 + 1e-4 * np.random.default_rng(0).standard_normal((300, 4))
    index = HybridIndex(vectors, np.ones(300, int), None)
    found = index.search(index.queries(vectors[:20]), 5).items
    squares = np.square(vectors[:20, None] - vectors).sum(axis=2)
    np.testing.assert_array_equal(found, squares.argsort()[:, :5])


@given(st.lists(TEXTS, max_size=6), st.lists(TEXTS, min_size=1, max_size=6))
def test_counts_that_are_joined_and_taken_are_those_of_the_texts(first, second):
    rows = np.arange(len(first) + len(second))[::-2]
    found = TermCounts.of(first).joined(TermCounts.of(second)).take(rows)
    expected = [counted((first + second)[row]) for row in rows]
    counts = [dict(zip(found.vocabulary, row, strict=True)) for row in found.counts.toarray()]
    assert [+Counter(each) for each in counts] == expected
    assert set(found.vocabulary) == set().union(*expected)


@given(st.sampled_from(["word ", "An end. ", "line\n", "語", "x"]), st.integers(0, 1000))
def test_passages_are_short_and_lose_nothing(part, count):
    passages = passages_of(text := part * count)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert max(len(each.split()) + each.count("語") for each in passages) <= 221


def test_ranking_scores_are_scikit_learns_and_a_loops():
    random = np.random.default_rng(0)
    grades = random.integers(1, 4, (30, 40)) * (random.random((30, 40)) < [[0.05], [0.5]] * 15)
    grades[:, 7], scores = 2, random.random((30, 40))
    found = ranking_scores(order := np.argsort(-scores), csr_array(grades.astype(float)))
    is_answer = np.take_along_axis(grades, order, 1) > 0
    assert found["ndcg_at_10"].mean() == pytest.approx(ndcg_score(grades, scores, k=10))
    assert found["mrr"].tolist() == [1 / (1 + row.tolist().index(True)) for row in is_answer]
    np.testing.assert_allclose(found["recall_at_10"], is_answer[:, :10].sum(1) / is_answer.sum(1))


@pytest.fixture
def clicks():
    random = np.random.default_rng(0)
    index = HybridIndex(random.standard_normal((12, 3)), np.array([1, 2, 3] * 2), None)
    grades = (random.random((9, 6)) < 0.3) * random.integers(1, 3, (9, 6)).astype(float)
    grades[:, 5], grades[np.arange(9), np.arange(9) % 5] = 0, 1  # Nobody clicks the last item.
    return index, index.queries(random.standard_normal((9, 3))), csr_array(grades)


def test_the_loss_never_takes_an_answer_for_a_negative_and_its_gradient_is_right(clicks, workers):
    index, queries, grades = clicks
    batch = _adapter._Batch.of(index, queries, grades, np.arange(12))
    mean = queries.vectors.mean(axis=0)
    loss = _adapter._MapLoss(index, [batch], mean, 0.5, workers)

    def by_loop(W):
        total = 0.5 * np.square(W).sum()
        for query, row in zip(queries.vectors, grades.toarray(), strict=True):
            before, after = (
                -np.square(each - index.vectors).sum(axis=1) / (2 * index.variance)
                for each in (query, query + (query - mean) @ W)
            )
            odds = np.exp(_adapter._SHARPNESS * after)
            for item in np.flatnonzero(row):
                own = odds[np.where(index.owners == item, before, -np.inf).argmax()]
                total += row[item] / row.sum() * np.log1p(odds[row[index.owners] == 0].sum() / own)
        return total

    W = 0.1 * np.random.default_rng(1).standard_normal((3, 3))
    value, gradient = loss(W.astype(np.float32))
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    slopes = [(by_loop(W + step) - by_loop(W - step)) / 2e-6 for step in steps]
    assert value == pytest.approx(by_loop(W), rel=1e-4)
    np.testing.assert_allclose(gradient.ravel(), slopes, rtol=1e-3, atol=1e-3)


def test_an_item_that_nobody_clicked_has_no_part_in_the_map(clicks):
    index, queries, grades = clicks
    vectors = index.vectors.copy()
    vectors[9:] = queries.vectors[:3]  # the hardest negatives that there could be
    moved = HybridIndex(vectors, np.diff(index.starts), None)
    moved.variance = index.variance
    first, second = (
        _adapter.QueryAdapter(random_state=0).fit_relevance(each, queries, grades).components_
        for each in (index, moved)
    )
    np.testing.assert_array_equal(first, second)
    assert abs(first - np.eye(3)).max() > 0.01


@pytest.mark.parametrize("helps", ["words", "vectors"])
def test_the_weight_of_words_moves_toward_what_finds_the_answers(helps):
    random = np.random.default_rng(0)
    vectors, texts = random.standard_normal((200, 8)), [f"w{number}" for number in range(200)]
    index = HybridIndex(vectors, np.ones(200, int), TermCounts.of(texts))
    noise = random.standard_normal(vectors.shape)
    asked = (
        (vectors + 1.5 * noise, texts) if helps == "words" else (vectors + noise / 2, texts[::-1])
    )
    fitted = _adapter.QueryAdapter(max_iter=1).fit_relevance(
        index, index.queries(*asked), csr_array(np.eye(200))
    )
    assert (fitted.word_weight_ / WORD_WEIGHT) ** (1 if helps == "words" else -1) > 1.3
