"""Score clusters against known classes."""

import pandas as pd
from numpy.typing import ArrayLike

from marginlearn._base.inputs import checked_labels


def nmi(labels: ArrayLike, clusters: ArrayLike) -> float:
    """Return the mutual information over the mean of the two entropies: 1 if they agree.

    ``labels`` and ``clusters`` give each row's true class and the cluster that it was put in.

    >>> nmi(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    sides = checked_labels(labels, "labels"), checked_labels(clusters, "clusters")
    # As codes, since scikit-learn takes floats for a mistake, and large integers for floats.
    from sklearn.metrics import normalized_mutual_info_score  # It is slow to import.

    return float(normalized_mutual_info_score(*(pd.factorize(each)[0] for each in sides)))
