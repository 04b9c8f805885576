"""The fitted model of a match: two logistic regressions, of which the second reads the first.

The first sees only how the fields compare, and is self-trained. The second adds how the pair stands
among its rivals by the first, and a weight for each word that only one record has. It starts as the
first with its competition, and only labels move it from there.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from marginlearn._base.arrays import Floats, Ints
from marginlearn.linking._corpus import Corpus
from marginlearn.linking._features import COSINE, Feature, feature_names
from marginlearn.linking._graph import Graph
from marginlearn.linking._logistic import Design, Prior, fit_logistic
from marginlearn.linking._probing import probed_prior
from marginlearn.linking._rivals import N_CONTEXT, Context, Multiplicity
from marginlearn.linking._sample import Sample
from marginlearn.linking._screen import Screen
from marginlearn.linking._self_training import self_train

_PRECISION, _SLOPE_PRECISION, _WORD_PRECISION = 0.5, 4.0, 2.5
_UNLABELLED_MATCHES, _UNLABELLED_PAIRS = 10, 5000  # the matches that they count for
_NEAR, _FAR = -5, -15  # log odds
_LEAST_RECORDS = 3  # of the labelled ones that hold a word, for it to get a weight
_FEW_WORDS = 8
_LEAST_TO_ADAPT = 20  # Fewer records cannot show what share of them match.


@dataclass(frozen=True)
class Scorer:
    features: list[Feature]
    first_weights: Floats
    multiplicity: Multiplicity
    weights: Floats
    context_weights: Floats
    words: np.ndarray
    word_weights: Floats  # for the columns of `Words.features`
    screen: Screen | None = None  # for tables so large that only a sample was compared

    @classmethod
    def fit(cls, corpus: Corpus, sample: Sample, labels: Floats) -> Self:
        """Fit to the sample's pairs. Unknown labels are NaN."""
        features = feature_names(corpus)
        first, multiplicity = self_train(
            sample, features, labels, *probed_prior(corpus, sample, features)
        )
        competition_alone, no_words = np.eye(N_CONTEXT)[0], np.empty(0, object)
        scorer = cls(features, first, multiplicity, first, competition_alone, no_words, np.empty(0))
        return scorer if np.isnan(labels).all() else scorer._refined(corpus, sample, labels)

    def adapted(self, sample: Sample) -> Self:
        """Return this scorer for other tables, self-trained on if far fewer of their records match.

        Where nearly every record had a match, it has learned to trust any record's best candidate.
        """
        n_records = min(side.stop - side.start for side in sample.graph.sides)
        if sample.graph.is_one_table or n_records < _LEAST_TO_ADAPT:
            return self
        logits = _times(sample.features, self.first_weights)
        found = self.multiplicity.refitted(sample.graph, logits, sample.is_drawn)
        if 2 * found.first.max() >= self.multiplicity.first.max():
            return self
        unknown = np.full(len(logits), np.nan)
        first, multiplicity = self_train(sample, self.features, unknown, self.first_weights)
        weights = self.weights + first - self.first_weights
        return replace(self, first_weights=first, multiplicity=multiplicity, weights=weights)

    def screened(self, corpus: Corpus, sample: Sample) -> Self:
        """Return this scorer with a screen for these tables, if they need one."""
        if sample.is_drawn.all():
            return replace(self, screen=None)
        rows = sample.is_typical
        ends, words = sample.graph.ends[:, rows], Words.of(corpus, self.words, sample.graph)
        own = self.own_scores(ends, sample.features[rows], words)
        return replace(
            self, screen=Screen.fit(corpus, ends, own, self.logits_of(corpus, sample)[0][rows])
        )

    def own_scores(self, ends: Ints, X: Floats, words: "Words") -> Floats:
        """Return the pairs' cosines, their first log odds, and their second without the context."""
        first, second = _times(X, self.first_weights), _times(X, self.weights)
        if len(self.words):
            second += words.features(ends) @ self.word_weights
        return np.stack([X[:, COSINE], first, second])

    def logits_of(self, corpus: Corpus, sample: Sample) -> tuple[Floats, Floats]:
        """Return the log odds of the sample's pairs, and the dense features that give them."""
        X = np.hstack([sample.features, self._context_of(sample).astype(np.float32)])
        marks = Words.of(corpus, self.words, sample.graph).features(sample.graph.ends)
        weights = np.append(self.weights, self.context_weights)
        return _times(X, weights) + marks @ self.word_weights, X

    def _context_of(self, sample: Sample) -> Floats:
        cosines, logits = sample.features[:, COSINE], _times(sample.features, self.first_weights)
        context = Context.of(sample.graph, cosines, logits, self.multiplicity)
        return context.features(sample.graph.ends, cosines, logits)

    def _refined(self, corpus: Corpus, sample: Sample, labels: Floats) -> Self:
        X, context, is_known = sample.features, self._context_of(sample), ~np.isnan(labels)
        first = _times(X, self.first_weights) + context[:, 0]
        others, weight = _unlabelled(sample, labels, first)
        rows = np.append(np.flatnonzero(is_known), others)
        y = np.append(labels[is_known], expit(first[others]))
        weights = np.append(np.ones(is_known.sum()), np.full(len(others), weight))

        known = sample.graph.ends[:, is_known]
        counts = np.bincount(corpus.words[np.unique(known)].indices, minlength=1)
        words = corpus.vocabulary.iloc[np.flatnonzero(counts >= _LEAST_RECORDS)].to_numpy(object)
        marks = Words.of(corpus, words, sample.graph).features(sample.graph.ends[:, rows])
        design = Design(np.column_stack([first[rows], X[rows], context[rows]]), marks)
        sizes = [1, X.shape[1] + N_CONTEXT, marks.shape[1]]
        prior = Prior(
            np.repeat([1.0, 0, 0], sizes),
            np.repeat([_SLOPE_PRECISION, _PRECISION, _WORD_PRECISION], sizes),
        )
        fitted = fit_logistic(design, y, weights, prior)
        slope, own, of_context, of_words = np.split(fitted, np.cumsum([1, X.shape[1], N_CONTEXT]))
        return replace(
            self,
            weights=slope * self.first_weights + own,
            context_weights=slope * self.context_weights + of_context,
            words=words,
            word_weights=of_words,
        )


def _unlabelled(sample: Sample, labels: Floats, logits: Floats) -> tuple[Ints, float]:
    """Choose unlabelled pairs that are to keep their first scores, and their weight.

    Labelled pairs are seldom typical ones, so these have some say. They have more where the labels
    are mostly matches, with few near misses to hold the boundary from the other side.
    """
    others = np.flatnonzero(np.isnan(labels) & sample.is_typical & (logits > _FAR))
    stride = len(others) // _UNLABELLED_PAIRS + 1
    n_near_misses = ((labels == 0) & (logits > _NEAR)).sum()
    n_matches = _UNLABELLED_MATCHES + 3 * max(0, (labels == 1).sum() - 3 * n_near_misses)
    return others[::stride], min(stride, n_matches / (expit(logits[others[::stride]]).sum() + 1))


class Words(NamedTuple):
    """Which of the words that have weights each record holds."""

    marks: csr_array
    is_one_table: bool

    @classmethod
    def of(cls, corpus: Corpus, words: np.ndarray, graph: Graph) -> Self:
        columns = pd.Index(words, dtype="str").get_indexer(corpus.vocabulary)
        found = np.flatnonzero(columns >= 0)
        entries = (np.ones(len(found), np.float32), (found, columns[found]))
        marks = corpus.words @ csr_array(entries, (len(columns), len(words)))
        return cls(marks.sign(), graph.is_one_table)

    def features(self, ends: Ints) -> csr_array:
        """Mark for each pair the words that only the left has, and then only the right.

        In one table, there is one column for both.
        """
        difference = self.marks[ends[0]] - self.marks[ends[1]]
        if self.is_one_table:
            return _damped(abs(difference))
        sides = [(each > 0).astype(np.float32) for each in (difference, -difference)]
        return hstack([*map(_damped, sides)], format="csr")


def _damped(marks: csr_array) -> csr_array:
    """Scale long rows down, since among many words each says less."""
    lengths = np.diff(marks.indptr)
    marks.data *= np.repeat(np.minimum(1, _FEW_WORDS / np.maximum(lengths, 1)) ** 0.5, lengths)
    return marks


def _times(X: Floats, weights: Floats) -> Floats:
    # Not BLAS, whose rounding depends on a row's place in its block.
    return np.einsum("ij,j->i", X, weights)
