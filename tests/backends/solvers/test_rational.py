"""Default fits against exact rational solves. Most have one shape, which JAX compiles once."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from linbench.bench.check.built_in import conditioned
from linbench.bench.check.problem import KnownProblem

ROWS = 24


def sample(condition=3.0, noise=0.1, seed=0, rows=ROWS):
    X = conditioned(condition, rows, 3, seed)
    return X, 1 + X @ [2.0, -3.0, 0.5] + noise * np.random.default_rng(seed + 1).normal(size=rows)


def three(values):
    return st.tuples(values, values, values).map(np.array)


@pytest.mark.parametrize("noise", [0.0, 1e-6, 1.0, 1e4])
@pytest.mark.parametrize("condition", [1.0, 30.0, 1e3, 1e5, 5e7])
def test_conditioning(assert_exact, condition, noise):
    assert_exact(*sample(condition, noise))


@pytest.mark.parametrize("offset", [1e2, 1e5, 1.7e9, 1e12, 1e15])
def test_offsets(assert_exact, offset):
    X, y = sample()
    assert_exact(X + offset * np.array([1, -0.3, 0]), y)
    assert_exact(X, y + offset)


@pytest.mark.parametrize("offset", [1e2, 1e5, 1.7e9, 1e12])
def test_a_small_intercept_far_from_the_data(assert_exact, offset):
    X = np.round(sample()[0] * 10) + offset
    assert_exact(X, 1 + X @ [2.0, -3.0, 0.5])


@pytest.mark.parametrize(
    ("scales", "y_scale"),
    [
        ([1e-300, 1, 1e300], 1),
        ([1e300] * 3, 1e300),
        ([1e-300] * 3, 1e-300),
        ([1, 1e150, 1e300], 1e300),
        ([1, 1e-150, 1e-300], 1e-300),
        ([1e160, 1e-160, 1], 1e-100),
    ],
)
@pytest.mark.parametrize("condition", [3.0, 1e6])
@pytest.mark.parametrize("intercept", [True, False])
def test_scales(assert_exact, scales, y_scale, condition, intercept):
    X, y = sample(condition, noise=1 / condition)
    assert_exact((X + 2) * scales, y * y_scale, intercept=intercept)


@given(
    st.integers(0, 999),
    st.floats(0, 7.5),
    st.sampled_from([0.0, 1e-8, 1e-2, 10.0]),
    three(st.sampled_from([0.0, 1.0, -1e3, 1e6, 1e9])),
    three(st.integers(-280, 280)),
)
def test_all_at_once(assert_exact, seed, log_condition, noise, offsets, exponents):
    X, y = sample(10**log_condition, noise, seed)
    X = (X + offsets) * 10.0**exponents
    assume(KnownProblem("", X, y).condition < 1e8)
    assert_exact(X, y)


@pytest.mark.parametrize("condition", [3.0, 100.0, 1e6])
def test_many_rows(assert_exact, condition):
    X, y = sample(condition, rows=5000)
    order = np.argsort(X[:, 0])
    assert_exact(X[order] + [1e6, 0, 10], y[order])


@pytest.mark.parametrize("seed", [41, 108, 356])
def test_many_rows_of_two_values(assert_exact, seed):
    random = np.random.default_rng(seed)
    X = (random.random((1001, 2)) < [0.05, 0.3]) * random.uniform(0.1, 1, 2) + 1
    assert_exact(X, X @ [0.001, 1] + 0.001)


def test_an_outlier_in_the_first_row(assert_exact):
    X, y = sample()
    X[0] = [1e9, 0, 0]
    assert_exact(X, y)


def test_a_target_that_the_features_hardly_explain(assert_exact):
    X, _ = sample()
    noise = np.random.default_rng(5).normal(size=ROWS)
    basis = np.linalg.qr(np.c_[np.ones(ROWS), X])[0]
    assert_exact(X, noise - basis @ (basis.T @ noise) + 1e-8 * X.sum(axis=1))


@pytest.mark.parametrize("factor", [1.0, -3.0, 2.0**-30, 2.0**40])
@pytest.mark.parametrize("other", [1.0, 1e-9, 1e9])
def test_dependent_columns_give_the_least_slopes(assert_exact, factor, other):
    X, y = sample()
    whole = np.round(X[:, 0] * 100)
    assert_exact(np.c_[whole, X[:, 1] * other, factor * whole + 7], y)


A, B = np.array([[1.0, 2, 4, 7, 11, 3], [3, 1, 4, 1, 5, 9]])
TOTALS = {
    "a copy far from zero": np.c_[1.7e12 + A, A * 2.0**40, B],
    "a total of unequal parts": np.c_[A * 2.0**30, B, A * 2.0**30 + B],
    "a total in other units": np.c_[A, B, A + B] * 2.0 ** np.array([-300, -800, 800]),
}


@pytest.mark.parametrize("name", TOTALS)
def test_choosing_the_least_slopes_costs_no_digits(assert_exact, name):
    assert_exact(TOTALS[name], [2, 7, 1, 8, 2, 9])


@pytest.mark.parametrize("large", range(5))
def test_indicator_columns_of_which_one_is_huge(assert_exact, large):
    scales = 2.0 ** np.roll([29, -13, -16, -9, -12], large)
    assert_exact(np.eye(5)[np.arange(ROWS) % 5] * scales, sample()[1])


def test_a_full_set_of_indicator_columns(assert_exact):
    assert_exact(np.eye(3)[np.arange(ROWS) % 3], sample()[1])


@pytest.mark.parametrize("value", [0.0, 0.1, 1e300, 1e-300])
def test_a_constant_column_gets_no_slope(assert_exact, value):
    X, y = sample()
    X[:, 1] = value
    assert_exact(X, y)


def test_a_constant_target(assert_exact):
    assert_exact(sample()[0], np.full(ROWS, 0.1))


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("scales", [1.0, [1e-6, 1, 1e6, 1, 1e3]])
def test_more_features_than_rows(assert_exact, rows, scales):
    rng = np.random.default_rng(rows)
    assert_exact(rng.normal(size=(rows, 5)) * scales, rng.normal(size=rows))


@pytest.mark.parametrize("offset", [0.0, 100.0, 2000.0, 1.7e9])
def test_powers_are_taken_without_rounding(assert_exact, offset):
    X, y = sample()
    assert_exact(X[:, :1] + offset, y, degree=3)


@pytest.mark.parametrize("options", [{"intercept": False}, {"l2": 0.1}], ids=str)
def test_far_powers_without_an_intercept_or_with_a_ridge(assert_exact, options):
    X, y = sample()
    assert_exact(X[:, :1] + 2000, y, degree=3, **options)


@pytest.mark.parametrize("l2", [1e-12, 0.1, 1e8])
@pytest.mark.parametrize("condition", [3.0, 1e6])
def test_ridge(assert_exact, l2, condition):
    X, y = sample(condition)
    assert_exact(X * [1e-3, 1, 1e3] + 50, y, l2=l2)


@pytest.mark.parametrize("spread", [1.0, 1e6])
@pytest.mark.parametrize("condition", [3.0, 1e6])
def test_weights(assert_exact, spread, condition):
    X, y = sample(condition)
    weights = np.random.default_rng(0).uniform(size=ROWS) * np.geomspace(1, spread, ROWS)
    weights[:3] = 0
    assert_exact(X + 1e3, y, sample_weight=weights)
