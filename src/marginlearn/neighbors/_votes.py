"""A vote among neighbours, in which a tie goes to the class of the nearest tied one."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks

# The nearest neighbour's extra vote. It settles ties, and is too small to do anything else.
_RANK_TERM = 1e-9


def vote_shares(voters: Ints, n_classes: int) -> Floats:
    """``voters`` holds the classes of each row's neighbours, nearest first."""
    n_rows, k = voters.shape
    votes, rows = np.zeros((n_rows, n_classes)), np.arange(n_rows)
    for rank in range(k):
        so_far = votes[rows, voters[:, rank]]
        bonus = np.where(so_far == 0, _RANK_TERM * (1 - rank / k), 0)
        votes[rows, voters[:, rank]] = so_far + 1 + bonus
    return votes / votes.sum(axis=1, keepdims=True)


def vote_winners(voters: Ints, n_classes: int) -> Ints:
    # In blocks, because rows times classes can be far larger than the answer.
    blocks = row_blocks(len(voters), 1 + 2**20 // n_classes)
    return np.concatenate([vote_shares(voters[part], n_classes).argmax(axis=1) for part in blocks])
