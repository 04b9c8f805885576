"""Apply a fitted model to the candidates, and to any other pair."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.linking._corpus import Corpus
from marginlearn.linking._features import BLOCK_PAIRS, compare
from marginlearn.linking._graph import Graph
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._overlap import cosines
from marginlearn.linking._rivals import Context
from marginlearn.linking._sample import Sample
from marginlearn.linking._scorer import Scorer, Words


@dataclass(frozen=True)
class Scores:
    corpus: Corpus
    scorer: Scorer
    words: Words
    context: Context
    probabilities: Floats  # of the candidates, and 0 for those that the screen ruled out

    @classmethod
    def of(
        cls, corpus: Corpus, candidates: Graph, scorer: Scorer, jobs: Jobs, sample: Sample | None
    ) -> Self:
        """Score all candidates. Without a screen, any sample holds them all, already compared."""
        words = Words.of(corpus, scorer.words, candidates)
        is_compared = np.ones(len(candidates), bool)
        if scorer.screen is not None:
            blocks = [
                candidates.ends[:, each] for each in row_blocks(len(candidates), 4 * BLOCK_PAIRS)
            ]
            own = np.hstack(
                jobs.map("Comparing candidates", _screened, blocks, corpus, scorer, words)
            )
            is_compared = own[3] > 0
        elif sample is not None:
            places = sample.graph.find(candidates.ends)
            own = scorer.own_scores(sample.graph.ends, sample.features, words)[:, places]
        else:
            own = _own_scores(candidates.ends, corpus, scorer, words, jobs)
        context, probabilities = (
            Context.of(candidates, own[0], own[1], scorer.multiplicity),
            np.zeros(len(candidates)),
        )
        probabilities[is_compared] = _in_context(
            candidates.ends[:, is_compared], own[:, is_compared], context, scorer
        )
        return cls(corpus, scorer, words, context, probabilities)

    @property
    def candidates(self) -> Graph:
        return self.context.graph

    def of_pairs(self, ends: Ints, jobs: Jobs) -> Floats:
        """Return the probability that each pair is a match, be it a candidate or not."""
        places = self.candidates.find(ends)
        found = np.append(self.probabilities, 0)[places]
        others = np.sort(ends[:, found == 0], axis=0)
        own = _own_scores(others, self.corpus, self.scorer, self.words, jobs)
        found[found == 0] = _in_context(others, own, self.context, self.scorer)
        return found


def _own_scores(ends: Ints, corpus: Corpus, scorer: Scorer, words: Words, jobs: Jobs) -> Floats:
    blocks = [ends[:, block] for block in row_blocks(ends.shape[1], BLOCK_PAIRS)]
    parts = jobs.map("Comparing candidates", _of_block, blocks, corpus, scorer, words)
    return np.hstack([np.empty((3, 0)), *parts])


def _of_block(ends: Ints, corpus: Corpus, scorer: Scorer, words: Words) -> Floats:
    return scorer.own_scores(ends, compare(ends, corpus), words)


def _screened(ends: Ints, corpus: Corpus, scorer: Scorer, words: Words) -> Floats:
    """Compare the pairs that pass the screen, and estimate the rest. A last row tells which."""
    assert scorer.screen is not None
    own = scorer.screen.estimates(corpus, ends, cosines(corpus.grams, *ends))
    passed = np.flatnonzero(is_compared := own[1] >= scorer.screen.cut)
    for block in row_blocks(len(passed), BLOCK_PAIRS):
        own[:, passed[block]] = _of_block(ends[:, passed[block]], corpus, scorer, words)
    return np.vstack([own, is_compared])


def _in_context(ends: Ints, own: Floats, context: Context, scorer: Scorer) -> Floats:
    logits = own[2].copy()
    for block in row_blocks(len(logits), BLOCK_PAIRS):
        features = context.features(ends[:, block], own[0, block], own[1, block])
        logits[block] += np.einsum("ij,j->i", features, scorer.context_weights)
    return expit(logits)


def best_threshold(probabilities: Floats) -> float:
    """Find the threshold with the highest expected F1, which is half of that F1."""
    ranked = np.sort(probabilities)[::-1]
    expected = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())
    # Where matches are few or none, the best F1 would come from linking unlikely pairs.
    return max(0.35, round(float(expected.max(initial=0)) / 2, 2))
