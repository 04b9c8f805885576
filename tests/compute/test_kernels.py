import re

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from marginlearn.compute._intrinsics import gemm
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._mostly_zero import is_mostly_zero
from marginlearn.compute._products import Items

from samples import blobs


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_block_equals_scikit_learns(name, dtype, tolerance, is_sparse):
    X, settings = blobs(70)[0], {"gamma": 0.3, "degree": 4, "coef0": -0.5}
    items = Items.vectors(sparse.csr_array(X), None if is_sparse else np.zeros(4)).astype(dtype)
    expected = pairwise_kernels(X[:9], X, metric=name, filter_params=True, **settings)
    block = Kernel(name, **settings).block(items[:9], items)
    assert block.dtype == dtype
    np.testing.assert_allclose(block, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 49), (np.float64, 499)])
def test_the_exponential_is_good_to_a_few_bits_and_then_vanishes(dtype, reach):
    squares = np.append(np.linspace(0, reach, 10_000), [reach + 2, 1e30]).astype(dtype)
    products = np.zeros((1, len(squares)), dtype)
    origin = Items.stored(products, np.arange(1)).astype(dtype)
    [values] = Kernel("rbf").block(origin, Items.stored(products, np.arange(len(squares)), squares))
    expected = np.exp(-squares[:-2].astype(float))
    np.testing.assert_allclose(values[:-2], expected, rtol=4 * np.finfo(dtype).eps)
    assert values[-2:].tolist() == [0, 0]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("n_columns", [128, 129, 191, 300])
def test_skipping_the_zeros_of_mostly_zero_rows_gives_the_dense_product(
    dtype, tolerance, n_columns
):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_columns, 21)) * (random.uniform(size=(n_columns, 21)) < 0.15)
    X[0], X[1] = 0, 1
    items = Items.vectors(X, np.zeros(21)).astype(dtype)
    columns = items.as_columns()
    assert is_mostly_zero(X)
    block = Kernel().block(items[:40], columns)
    assert block.dtype == dtype
    np.testing.assert_allclose(block, X[:40] @ X.T, atol=tolerance)


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 40), st.sampled_from([1, 7, 65, 513, 1100])),
    dtype=st.sampled_from([np.float32, np.float64]),
    is_sparse=st.booleans(),
)
def test_laid_out_columns_give_numpys_product_at_any_shape(shape, dtype, is_sparse):
    (n_left, n_right, depth), random = shape, np.random.default_rng(0)
    X = random.standard_normal((n_left + n_right, depth))
    X *= random.uniform(size=X.shape) < (0.05 if is_sparse else 1)
    items = Items.vectors(X, None if is_sparse else np.zeros(depth)).astype(dtype)
    block = items[:n_left].times(items[n_left:].as_columns())
    assert block.dtype == dtype
    tolerance = 50 * depth**0.5 * np.finfo(dtype).eps
    np.testing.assert_allclose(block, X[:n_left] @ X[n_left:].T, atol=tolerance)
    np.testing.assert_allclose(items.norms, np.square(X).sum(axis=1), rtol=tolerance)


def test_blas_is_given_sizes_that_read_right_as_32_and_as_64_bits():
    @numba.njit
    def product(out, a, b):
        gemm(out, a, b, 0, (2, 3, 4), np.float32(0))

    a, b = (np.arange(size, dtype=np.float32) for size in (6, 12))
    product(out := np.empty(8, np.float32), a, b)
    np.testing.assert_array_equal(out.reshape(2, 4), a.reshape(2, 3) @ b.reshape(3, 4))
    [code] = product.inspect_llvm().values()
    operands = re.search(r"call void @marginlearn_sgemm\((.*)\)", code)[1].split(", ")
    for size in [operands[position].split()[-1] for position in (2, 3, 4, 7, 9, 12)]:
        assert f"{size} = alloca i64" in code
