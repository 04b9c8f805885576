"""A quick estimate of a pair's log odds, which spares most candidates of large tables a comparison.

It is a linear function of the cosine and of which fields are equal or blank, fitted to the sample.
"""

from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.linking._corpus import Corpus

_RELEVANT = -2.5  # log odds. A pair below them is no link, and a weak rival to one.
_MISSED = 0.003  # the share of the relevant pairs, nearly all weak ones, that may be ruled out


class Screen(NamedTuple):
    weights: Floats  # a column for the first log odds, and one for the second
    cut: float  # Below this estimate, a pair is not compared.

    @classmethod
    def fit(cls, corpus: Corpus, ends: Ints, own: Floats, logits: Floats) -> Self:
        """Fit to a sample's cosines and two scores. ``logits`` are the final ones."""
        X = _features(corpus, ends, own[0]).astype(float)
        weights = np.linalg.solve(X.T @ X + 1e-3 * np.eye(X.shape[1]), X.T @ own[1:].T)
        # Where matches are rare, the sample may hold none, so its highest pairs count as well.
        highest = np.maximum(own[1], logits)
        is_relevant = highest >= min(_RELEVANT, np.quantile(highest, 0.995))
        return cls(weights, float(np.quantile(X[is_relevant] @ weights[:, 0], _MISSED)))

    def estimates(self, corpus: Corpus, ends: Ints, cosines: Floats) -> Floats:
        """Return the cosines and both log odds, as rows."""
        X = _features(corpus, ends, cosines)
        return np.vstack([cosines, np.einsum("ij,jk->ki", X, self.weights)])


def _features(corpus: Corpus, ends: Ints, cosines: Floats) -> Floats:
    columns = [np.ones_like(cosines), cosines]
    for field in corpus.fields:
        a, b = field.codes[ends]
        is_filled = (a > 0) & (b > 0)
        columns += [is_filled, (is_filled & (a == b)) * field.rarity[a]]
    return np.array(columns, np.float32).T
