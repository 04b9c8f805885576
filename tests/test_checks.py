import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from marginlearn._base.checks import checked_queries

ROWS = np.arange(6.0).reshape(2, 3)
QUERIES = [
    *(ROWS.astype(kind) for kind in [float, "f4", "f2", ">f8", int, "u1", bool, complex, object]),
    *(np.where(ROWS == 4, value, ROWS) for value in [np.nan, np.inf, 1e308]),
    *[np.asfortranarray(ROWS), ROWS[:0], ROWS[:, :2], ROWS[0], ROWS[None], ROWS.astype(str)],
    *[ROWS.tolist(), pd.DataFrame(ROWS, columns=list("abc")), np.ma.masked_array(ROWS)],
    *(form(ROWS) for form in [sparse.csr_array, sparse.csr_matrix, sparse.coo_array]),
    *map(sparse.csr_array, [ROWS.astype(int), ROWS * np.nan, ROWS * 0, ROWS[:, :2], ROWS[:0]]),
]


def outcome(check, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows = check(*arguments, **options)
        except (TypeError, ValueError) as error:
            # Ours go on to give the place and the remedy.
            return isinstance(error, ValueError), re.split(r" in row| or a value|[.;]", str(error))[
                0
            ]
    dense = rows.toarray() if sparse.issparse(rows) else rows
    said = [str(each.message) for each in caught]
    return type(rows), rows.dtype, dense.flags.c_contiguous, dense.tolist(), said


@pytest.mark.parametrize("fitted_on", [ROWS, pd.DataFrame(ROWS, columns=list("abc"))])
@pytest.mark.parametrize("accept_sparse", [False, True])
def test_queries_are_checked_as_scikit_learn_checks_them(fitted_on, accept_sparse):
    validate_data(estimator := BaseEstimator(), fitted_on)
    options = {"dtype": np.float64, "order": "C", "accept_sparse": accept_sparse and "csr"}
    for X in QUERIES:
        expected = outcome(validate_data, estimator, X, reset=False, **options)
        assert outcome(checked_queries, estimator, X, accept_sparse=accept_sparse) == expected
