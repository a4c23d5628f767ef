"""Inputs on which popular tools give a wrong answer without a word."""

import numpy as np
import pytest

import linbench

INT32 = np.array([10000, 20000, 30000, 40000], np.int32)
PITFALLS = {
    "unscaled": ([100, 200, 300], [201, 401, 601], [1, 2]),
    "years": ([2001, 2002, 2003], [3, 5, 7], [-3999, 2]),
    "timestamps": (1.7e9 + np.arange(4), [1, 3, 5, 7], [-3399999999, 2]),
    "mixed scales": ([[0, 0], [1e7, 0], [0, 1], [1e7, 1]], [1, 3, 4, 6], [1, 2e-7, 3]),
    "duplicate": ([[1, 1, 1], [2, 2, 0], [3, 3, 0], [4, 4, 1]], [6, 5, 7, 12], [1, 1, 1, 3]),
    "int32": (INT32, 2 * INT32 + 1, [1, 2]),
    "y as a column": ([1, 2, 3], [[3], [5], [7]], [1, 2]),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_the_default_fit_is_right(place, name):
    X, y, theta = PITFALLS[name]
    np.testing.assert_allclose(linbench.fit(X, y, **place).theta, theta, rtol=1e-11)


@pytest.mark.parametrize("name", ["unscaled", "years", "y as a column"])
def test_gradient_descent_is_right(place, name):
    X, y, theta = PITFALLS[name]
    fit = linbench.fit(X, y, solver="gd", **place)
    assert fit.status == "converged"
    # The default tol bounds the slope; the intercept is a difference of terms as large as y.
    np.testing.assert_allclose(fit.coef, theta[1:], rtol=1e-9)
    assert fit.intercept == pytest.approx(theta[0], abs=1e-9 * theta[1] * np.mean(X))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_million_rows_of_float32(place, dtype):
    if (place["backend"], dtype) == ("python", "float32"):
        pytest.skip("Python's floats are float64")
    X = np.random.default_rng(0).normal(100, 10, size=(1_000_000, 2)).astype(np.float32)
    y = 5 + 2 * X[:, 0] + 3 * X[:, 1]
    fit = linbench.fit(X, y, dtype=dtype, **place)
    np.testing.assert_allclose(fit.theta, [5, 2, 3], rtol=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_value_is_refused_by_its_row(place, bad):
    with pytest.raises(linbench.InputError, match="row 3"):
        linbench.fit([1, 2, 3, bad], [3, 5, 7, 9], **place)
    with pytest.raises(linbench.InputError, match="row 3"):
        linbench.fit([1, 2, 3, 4], [3, 5, 7, bad], **place)
