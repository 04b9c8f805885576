"""Score clusters against known classes."""

from numpy.typing import ArrayLike
from sklearn.metrics import normalized_mutual_info_score


def nmi(labels: ArrayLike, clusters: ArrayLike) -> float:
    """Return the mutual information over the mean of the two entropies: 1 if they agree.

    ``labels`` and ``clusters`` give each row's true class and the cluster that it was put in.

    >>> nmi(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    return float(normalized_mutual_info_score(labels, clusters))
