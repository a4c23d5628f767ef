"""Properties that hold whatever the data."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import linbench

seeds = st.integers(0, 9999)
# Two fits, each right to 11 digits.
DIGITS = 2e-11


def sample(seed):
    """Multiples of 1/64, which the tests' shifts and scalings leave unrounded."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(24, 3))
    return np.round(X * 64) / 64, np.round((4 + X @ [2, -3, 1] + rng.normal(size=24)) * 64) / 64


def three(values):
    return st.tuples(values, values, values).map(np.array)


@given(seeds, three(st.integers(-(10**9), 10**9)), st.integers(-(10**9), 10**9))
def test_shifting_moves_only_the_intercept(place, seed, shifts, lift):
    X, y = sample(seed)
    before, after = linbench.fit(X, y, **place), linbench.fit(X + shifts, y + lift, **place)
    np.testing.assert_allclose(after.coef, before.coef, rtol=DIGITS)
    terms = np.array([before.intercept, lift, *(-shifts * before.coef)])
    assert abs(after.intercept - terms.sum()) <= DIGITS * np.abs(terms).sum()


@given(seeds, three(st.integers(-400, 400)), st.integers(-400, 400))
def test_scaling_scales_theta(place, seed, exponents, y_exponent):
    X, y = sample(seed)
    scales, y_scale = -3 * 2.0**exponents, 5 * 2.0**y_exponent
    expected = linbench.fit(X, y, **place).theta * y_scale / [1, *scales]
    scaled = linbench.fit(X * scales, y * y_scale, **place)
    np.testing.assert_allclose(scaled.theta, expected, rtol=DIGITS)


@given(seeds, st.permutations(range(24)), st.permutations(range(3)))
def test_permuting_permutes_the_slopes(place, seed, rows, columns):
    X, y = sample(seed)
    before = linbench.fit(X, y, **place)
    after = linbench.fit(X[rows][:, columns], y[rows], **place)
    np.testing.assert_allclose(after.theta, [before.intercept, *before.coef[columns]], rtol=DIGITS)


@given(seeds)
def test_the_residual_is_orthogonal_to_the_columns(place, seed):
    X, y = sample(seed)
    residual = y - linbench.fit(X, y, **place).predict(X)
    A = np.c_[np.ones(len(y)), X]
    assert np.abs(A.T @ residual).max() <= DIGITS * np.linalg.norm(A) * np.linalg.norm(y)


@given(seeds, st.floats(0, 4), st.floats(0, 2), st.booleans())
def test_the_kkt_conditions_hold(place, seed, l1, l2, positive):
    X, y = sample(seed)
    fit = linbench.fit(X, y, l1=l1, l2=l2, positive=positive, **place)
    residual = y - fit.predict(X)
    pull = X.T @ residual / len(y) - l2 * fit.coef
    # An error of tol in theta moves the gradient by at most the largest curvature times that.
    slack = 1e-9 * (np.linalg.norm(X, 2) ** 2 / len(y) + l2) * np.linalg.norm(fit.theta)
    active = fit.coef != 0
    assert abs(residual.mean()) <= slack
    np.testing.assert_allclose(pull[active], l1 * np.sign(fit.coef[active]), rtol=0, atol=slack)
    assert ((pull if positive else np.abs(pull)) <= l1 + slack).all()
    assert not positive or (fit.coef >= 0).all()


@given(seeds, st.sampled_from(["direct", "gd"]))
def test_every_backend_agrees_with_plain_python(place, seed, solver):
    X, y = sample(seed)
    options = {"solver": solver, **({"epochs": 20} if solver == "gd" else {})}
    expected = linbench.fit(X, y, backend="python", **options).theta
    np.testing.assert_allclose(linbench.fit(X, y, **options, **place).theta, expected, rtol=DIGITS)
