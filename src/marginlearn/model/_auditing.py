"""Rank items by how much each calls for a look."""

from typing import Any

import pandas as pd

from marginlearn.data import ReadOptions
from marginlearn.model.state.fitted import FittedModel


def audit(
    fitted: FittedModel, data: Any, purpose: str, label: Any, reading: ReadOptions
) -> pd.DataFrame:
    raise NotImplementedError
