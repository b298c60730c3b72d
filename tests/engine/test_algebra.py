import numpy as np
import pytest

from weald._engine.algebra import combine, products, solve_ridge


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 15, 16, 17, 33, 100])
def test_terms_are_added_first_to_last(dtype, length):
    random = np.random.default_rng(length)
    weights, source = random.normal(size=(4, 7)).astype(dtype), random.normal(size=(7, length)).astype(dtype)
    picks = random.integers(7, size=(4, 7))
    np.testing.assert_array_equal(combine(weights, source), sum(map(np.outer, weights.T, source)))
    picked = sum(weights[:, k, None] * source[picks[:, k]] for k in range(7))
    np.testing.assert_array_equal(combine(weights, source, picks), picked)


@pytest.mark.parametrize("size", [1, 5, 16, 40, 150])
def test_ridge_agrees_with_lapack(size):
    random = np.random.default_rng(size)
    columns, sides = random.normal(size=(size, 700)), random.normal(size=(size, 19))
    gram = products(columns)
    np.testing.assert_allclose(gram, columns @ columns.T, atol=1e-10)
    expected = np.linalg.solve(gram + 0.3 * np.eye(size), sides)
    np.testing.assert_allclose(solve_ridge(gram, sides, 0.3), expected, atol=1e-12)
