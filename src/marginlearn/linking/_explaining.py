"""Divide a pair's log odds among its fields. The parts add up to them exactly."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.linking._features import BLOCK_PAIRS, COSINE, INTERCEPT, RECORD, compare
from marginlearn.linking._overlap import cosines, overlap
from marginlearn.linking._scores import Scores

OTHER_PARTS = ("rivals", "base")


def parts_of(scores: Scores, ends: Ints) -> Floats:
    """Return for each pair a part for each field, and then `OTHER_PARTS`."""
    ends = np.sort(ends, axis=0)
    blocks = row_blocks(ends.shape[1], BLOCK_PAIRS) or [slice(0, 0)]
    return np.vstack([_of_block(scores, ends[:, block]) for block in blocks])


def _of_block(scores: Scores, ends: Ints) -> Floats:
    scorer, X = scores.scorer, compare(ends, scores.corpus)
    terms, owners = X * scorer.weights, np.array([field for field, _ in scorer.features])
    parts = np.zeros((len(X), len(scores.corpus.fields) + len(OTHER_PARTS)))
    for field in range(len(scores.corpus.fields)):
        parts[:, field] = terms[:, owners == field].sum(axis=1)
    # What the whole records share is credited to the fields that share it, and likewise what
    # counts against them to the fields that differ.
    owners[INTERCEPT] = RECORD - 1
    words = scores.words.features(ends) @ scorer.word_weights
    whole = np.column_stack([terms[:, owners == RECORD], words])
    shared, unshared = _shares(scores, ends)
    parts[:, :-2] += whole.clip(min=0).sum(axis=1, keepdims=True) * shared
    parts[:, :-2] += whole.clip(max=0).sum(axis=1, keepdims=True) * unshared
    first = np.einsum("ij,j->i", X, scorer.first_weights)
    parts[:, -2] = scores.context.features(ends, X[:, COSINE], first) @ scorer.context_weights
    parts[:, -1] = terms[:, INTERCEPT]
    return parts


def _shares(scores: Scores, ends: Ints) -> tuple[Floats, Floats]:
    """Find each field's share in the rare words that a pair shares, and in the others."""
    corpus, shared, unshared = scores.corpus, [], []
    for field in corpus.fields:
        own = field.codes[ends]
        sides = [overlap(field.words, own[n], corpus.words, ends[1 - n]) for n in (0, 1)]
        found, lacking = sum(s.shared for s in sides), sum(s.unshared[0] for s in sides)
        # A mistyped word still shares most of its 3-grams.
        alike = cosines(field.grams, *own) * lacking
        counts = (field.kind != "amount") / np.sqrt(np.maximum(found + lacking, 1))
        shared.append(counts * (found + alike))
        unshared.append(counts * (lacking - alike).clip(min=0))
    shares = np.array([shared, unshared], float).transpose(0, 2, 1)
    shares += 1e-9 * np.stack([(each.codes[ends] > 0).any(0) for each in corpus.fields], 1)
    shares[:, :, 0] += 1e-18
    shares /= shares.sum(axis=2, keepdims=True)
    return shares[0], shares[1]
