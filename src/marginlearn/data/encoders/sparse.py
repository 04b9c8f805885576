"""Keep sparse rows sparse, with a column for each index that occurred in training."""

import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn.data.formats.sparse import indices_in, sparse_rows


@dataclass(frozen=True)
class Sparse:
    """The values stay as they are. Its field is stored."""

    name: ClassVar[str] = "sparse"
    indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def fit(self, cells: Any) -> "Sparse":
        return Sparse(indices_in(cells))

    def transform(self, cells: Any) -> Any:
        if self.indices[0] == 1 and sparse_rows(cells, np.zeros(1, np.int64)).nnz:
            warnings.warn(
                "These rows have an index 0, and the training rows began at 1; "
                "if the files count from different bases, number them alike.",
                stacklevel=2,
            )
        return sparse_rows(cells, self.indices)
