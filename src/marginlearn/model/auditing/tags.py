"""Find missing and stray tags, from out-of-fold predictions.

A row truly has a tag with the chance p, a sigmoid of its score. A true tag goes missing at a rate
m, and any other strays in at a rate s: P(marked) = (1 − m) p + s (1 − p). Maximum likelihood gives
the sigmoid and both rates, and Bayes' rule each mark's chance of being wrong.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from marginlearn._base.arrays import Bools, Floats
from marginlearn.compute._threads import row_blocks
from marginlearn.model.auditing import out_of_fold
from marginlearn.model.state.tag_sets import TagSets

_BLOCK_SCORES = 2**18
_USUAL_RATE, _RATES = 0.02, (0.01, 0.3)  # of mistakes of each sort, for each tag that is given
_PRIOR_TAGS = 20  # that speak for the usual rate
_SLOPES = 0.0, 5.0


def correct_tags(vectors: Any, tags: TagSets, seed: int) -> tuple[Floats, TagSets]:
    """Return each row's chance of having a wrong tag, and its tags once corrected."""
    scores, marks = out_of_fold.tag_scores(vectors, tags.marks, seed), tags.marks
    block_rows = 1 + _BLOCK_SCORES // len(tags.names)
    drawn = np.random.default_rng(seed).permutation(len(scores))[:block_rows]
    slope, offset, missing, stray = _fit_mistakes(scores[drawn], marks[drawn].toarray())
    chances, corrected = [], []
    for block in row_blocks(len(scores), block_rows):
        has, odds = marks[block].toarray(), slope * scores[block].astype(np.float64) + offset
        # The log odds that a mark is wrong are those of the prediction, plus the mark's own.
        against = np.where(has, -odds, odds)
        wrong = against + np.where(
            has, np.log(stray / (1 - missing)), np.log(missing / (1 - stray))
        )
        chances.append(-np.expm1(-np.logaddexp(0, wrong).sum(axis=1)))
        is_worst = np.arange(has.shape[1]) == wrong.argmax(axis=1)[:, None]
        corrected.append(csr_array(has ^ ((wrong > 0) | (is_worst & (against > 0)))))
    return np.concatenate(chances), TagSets(tags.names, vstack(corrected, "csr"))


def _fit_mistakes(scores: Floats, has: Bools) -> Floats:
    """Return the sigmoid's slope and offset, and the rates of missing and of stray tags."""
    scores, has = scores.ravel().astype(np.float64), has.ravel()
    # There are far more places for a tag to stray into than to go missing from.
    room = min(1, (1 + has.sum()) / (1 + (~has).sum()))

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        (slope, offset), rates = parameters[:2], parameters[2:]
        p, missing, stray = expit(slope * scores + offset), rates[0], room * rates[1]
        marked = (1 - missing) * p + stray * (1 - p)
        by_marked = 1 / np.where(has, marked, marked - 1)
        by_odds = by_marked * (1 - missing - stray) * p * (1 - p)
        gradient = np.array(
            [by_odds @ scores, by_odds.sum(), -by_marked @ p, room * by_marked @ (1 - p)]
        )
        # Weak priors, for few rows.
        prior = _PRIOR_TAGS * (_USUAL_RATE * np.log(rates) + (1 - _USUAL_RATE) * np.log1p(-rates))
        gradient[2:] += _PRIOR_TAGS * (_USUAL_RATE - rates) / (rates * (1 - rates))
        gradient[:2] -= (moved := parameters[:2] - [1, 0])
        return np.log(abs(by_marked)).sum() - prior.sum() + moved @ moved / 2, -gradient

    start, bounds = [1, 0, _USUAL_RATE, _USUAL_RATE], [_SLOPES, (None, None), _RATES, _RATES]
    return minimize(loss_and_gradient, start, jac=True, bounds=bounds).x * [1, 1, 1, room]
