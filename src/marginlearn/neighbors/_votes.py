"""A vote among neighbours, in which a tie goes to the class of the nearest tied one."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints

# The nearest neighbour's extra vote. It settles ties, and is too small to do anything else.
_RANK_TERM = 1e-9


def vote_shares(voters: Ints, n_classes: int) -> Floats:
    """Return each class's share of the vote.

    ``voters`` holds the classes of each row's neighbours, nearest first.
    """
    n_rows, k = voters.shape
    votes, rows = np.zeros((n_rows, n_classes)), np.arange(n_rows)
    for rank in range(k):
        so_far = votes[rows, voters[:, rank]]
        bonus = np.where(so_far == 0, _RANK_TERM * (1 - rank / k), 0)
        votes[rows, voters[:, rank]] = so_far + 1 + bonus
    return votes / votes.sum(axis=1, keepdims=True)


def vote_winners(voters: Ints) -> tuple[Ints, Floats]:
    """Return the arg-max of ``vote_shares`` and its share, as quickly for any class count."""
    rows = np.arange(len(voters))
    ballots = rows[:, None] * (int(voters.max()) + 1) + voters
    _, places, counts = np.unique(ballots, return_inverse=True, return_counts=True)
    votes = counts[places].reshape(voters.shape)
    return voters[rows, votes.argmax(axis=1)], votes.max(axis=1) / voters.shape[1]
