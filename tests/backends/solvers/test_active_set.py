"""Lasso, elastic net and `positive` on columns that a Gram matrix cannot tell apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures

import linbench
from linbench.bench.oracle import exact

TOL = 1e-9


def near_copy(gap, seed=0, rows=200):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return np.c_[x, x + gap * noise, z], 2 * x + z + gap * noise


def assert_within_tol(fit, X, right, tol=TOL):
    spreads = X.std(axis=0) if fit.has_intercept else np.sqrt((X**2).mean(axis=0))
    slopes = right[-X.shape[1] :]
    assert fit.status == "converged"
    assert np.linalg.norm((fit.coef - slopes) * spreads) <= tol * np.linalg.norm(slopes * spreads)


def assert_optimal(fit, X, y, l1=0.0, l2=0.0, positive=False):
    """The KKT conditions, to what theta's rounding and `tol` leave of the standardised gradient."""
    X, spreads = (X - X.mean(axis=0)).astype(np.longdouble), X.std(axis=0)
    gradient = X.T @ (X @ fit.coef - (y - y.mean())) / len(y) + l2 * fit.coef
    at_zero = np.maximum((-gradient if positive else np.abs(gradient)) - l1, 0)
    violations = np.where(fit.coef == 0, at_zero, gradient + l1 * np.sign(fit.coef))
    size = np.abs(fit.coef * spreads).sum()
    allowed = TOL * y.std() + 4 * np.finfo(float).eps * size
    assert fit.status == "converged"
    assert (np.abs(violations) <= allowed * spreads + 1e-300).all()
    assert not positive or fit.coef.min() >= 0


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7, 1e-10])
@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_a_bound_that_holds_nothing_changes_nothing(place, gap, solver):
    X, y = near_copy(gap, rows=24)
    fit = linbench.fit(X, y, solver=solver, positive=True, **place)
    assert_within_tol(fit, X, exact.solve(X, y).theta)


@pytest.mark.parametrize("solver", ["cd-gram", "cd"])
def test_a_near_copy_that_descent_leaves_at_zero_is_not_overlooked(place, solver):
    X, y = near_copy(1e-7, rows=24)
    X, y = X / X.std(axis=0), y + 1e-6 * (X[:, 1] - X[:, 0]) / 1e-7
    fit = linbench.fit(X, y, solver=solver, l1=1e-3, **place)
    assert_within_tol(fit, X, exact.solve(X, y, l1=1e-3).theta)


@given(
    st.integers(0, 999),
    st.floats(1, 10),
    st.sampled_from([0.0, 1e-12, 1e-6, 1e-2]),
    st.sampled_from([0.0, 0.0, 1e-15, 1e-6]),
    st.booleans(),
    st.sampled_from([12, 1100]),
)
def test_converged_means_within_tol(seed, digits, l1, l2, intercept, rows):
    X, y = near_copy(10**-digits, seed, rows)
    y = y + 10.0 ** -(seed % 9) * np.random.default_rng(seed + 1).normal(size=rows)
    options = {"l1": l1, "l2": l2, "positive": not l1 or seed % 2, "intercept": intercept}
    fit = linbench.fit(X, y, backend="numpy", **options)
    assert_within_tol(fit, X, exact.solve(X, y, **options).theta)


@pytest.mark.parametrize("gap", [1e-4, 1e-7])
@pytest.mark.parametrize(
    "options",
    [{"solver": "gd", "positive": True}, {"solver": "cd-gram"}, {"solver": "cd", "l2": 1e-20}],
    ids=str,
)
def test_plain_descent_raises_where_it_cannot_get_there(gap, options):
    X, y = near_copy(gap)
    with pytest.raises(linbench.FitError, match="did not converge"):
        linbench.fit(X, y, backend="numpy", start=[0, 2, 0, 1], max_epochs=300, **options)


def test_a_gradient_that_rounds_to_zero_is_not_taken_at_its_word():
    # Every sum in the Gram matrix rounds the two columns' difference away.
    x, noise = np.tile([1.0, -1, 1, -1], 8), np.tile([1.0, 1, -1, -1], 8)
    X, y = np.c_[x, x + 2.0**-30 * noise], 2 * x + 2.0**-30 * noise
    with pytest.raises(linbench.FitError, match="did not converge"):
        linbench.fit(X, y, "cd-gram", "numpy")


@pytest.mark.parametrize("seed", range(10))
def test_rounded_shares_that_sum_to_one(seed):
    random = np.random.default_rng(seed)
    X = random.dirichlet(np.ones(4), 400).round(6)
    y = X @ [1, 2, 3, 4] + 0.1 * random.normal(size=400)
    fit, centred = linbench.fit(X, y, positive=True, backend="numpy"), X - X.mean(axis=0)
    assert_within_tol(fit, X, exact.solve(X, y, positive=True).theta)
    right = centred @ nnls(centred, y - y.mean())[0] + y.mean()
    np.testing.assert_allclose(fit.predict(X), right, atol=1e-8)


@pytest.mark.parametrize(("degree", "l1"), [(2, 0.01), (3, 1.0)])
def test_unscaled_polynomial_products(degree, l1):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_optimal(linbench.fit(X, y, l1=l1, backend="numpy"), X, y, l1)


def dependent_columns(kind, random):
    x = random.normal(size=(90, 6))
    return {
        "repeated": np.c_[x, x[:, :3], -x[:, 3]],
        "in other units": np.c_[x, 0.1 * x[:, :3] + 7, x.sum(axis=1)],
        "one-hot": np.c_[np.eye(4)[np.arange(90) % 4], np.eye(5)[random.permutation(90) % 5], x],
        "shares": random.dirichlet(np.ones(6), 90),
        "wide": np.cumsum(random.normal(size=(20, 70)), axis=1),
    }[kind]


@pytest.mark.parametrize("kind", ["repeated", "in other units", "one-hot", "shares", "wide"])
@pytest.mark.parametrize(
    "options",
    [{"l1": 1e-2}, {"l1": 1e-8}, {"positive": True}, {"l1": 1e-4, "l2": 1e-7, "positive": True}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_where_theta_is_not_unique_it_is_optimal(kind, options, seed):
    random = np.random.default_rng(seed)
    X = dependent_columns(kind, random)
    y = X @ random.normal(size=X.shape[1]) + random.normal(size=len(X))
    fit = linbench.fit(X, y, backend="numpy", **options)
    assert_optimal(fit, X, y, **options)
    assert np.linalg.norm(fit.coef * X.std(axis=0)) < 1e3 * y.std()


@pytest.mark.parametrize("offset", [2000.0, 1.7e9, 1.7e15])
@pytest.mark.parametrize(
    "options",
    [
        {"l1": 1e-2},
        {"l1": 1e-14, "l2": 1e-20},
        {"positive": True},
        {"l1": 1e-3, "intercept": False},
    ],
    ids=str,
)
def test_powers_far_from_zero(offset, options):
    steps = np.arange(50.0)
    x, y = offset + 10 * steps, np.sin(steps / 20) + steps / 40
    fit, right = (solve(x, y, degree=4, **options) for solve in (linbench.fit, exact.solve))
    assert_within_tol(fit, x[:, None] ** np.arange(1, 5), right.theta)
    assert np.array_equal(fit.theta == 0, right.theta == 0)
    assert fit.intercept == pytest.approx(right.theta[0] if fit.has_intercept else 0, rel=1e-7)
    assert linbench.score(fit, x, y).r2 > (0.5 if fit.has_intercept else -1e-9)


def test_the_last_snapshot_holds_the_true_cost_and_a_stop_cost_is_honoured():
    X, y = near_copy(1e-3)
    y = y + 0.1 * np.sin(np.arange(200))
    fit = linbench.fit(X, y, l1=1e-7, history=30, backend="numpy")
    cost = np.mean((fit.predict(X) - y) ** 2) / 2 + 1e-7 * np.abs(fit.coef).sum()
    assert [one.epoch for one in fit.history] == [0, 30, 60, 90, 100]
    assert fit.history[-1].cost == pytest.approx(cost, rel=1e-9)
    assert linbench.fit(X, y, l1=1e-7, stop_cost=cost * (1 + 1e-8)).status == "stopped"
    with pytest.raises(linbench.FitError, match="did not reach stop_cost"):
        linbench.fit(X, y, l1=1e-7, stop_cost=cost * (1 - 1e-8))


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_penalty_still_picks_the_sparse_answer_from_a_wide_table(seed):
    X = np.random.default_rng(seed).normal(size=(20, 60)) * 1e6
    fit = linbench.fit(X, X[:, 0] + 2 * X[:, 1], l1=1, backend="numpy")
    assert_within_tol(fit, X, np.append([1, 2], np.zeros(58)))


@pytest.mark.parametrize("seed", range(6))
def test_columns_of_rank_two_but_for_their_rounding(seed):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(100, 2)) @ random.normal(size=(2, 8))).astype(np.float32)
    y = X[:, 0] + random.normal(size=100)
    fit = linbench.fit(X, y, positive=True, backend="numpy")
    assert_within_tol(fit, X.astype(float), exact.solve(X, y, positive=True).theta)


@pytest.mark.parametrize("seed", range(4))
def test_more_offset_columns_than_rows_and_no_intercept(seed):
    random = np.random.default_rng(seed)
    X = 1e5 * random.random(6) + random.normal(size=(3, 6))
    y, options = X[:, 0] + random.normal(size=3), {"l1": 1e-3, "intercept": False}
    fit = linbench.fit(X, y, backend="numpy", **options)
    assert_within_tol(fit, X, exact.solve(X, y, **options).theta)


@pytest.mark.parametrize("options", [{"positive": True}, {"l1": 1e-8}], ids=str)
def test_many_columns_that_differ_only_in_their_ninth_digit(options):
    random = np.random.default_rng(1)
    X = random.normal(size=(100, 2)) @ random.normal(size=(2, 40))
    X += 1e-8 * random.normal(size=X.shape)
    y = X[:, 0] + random.normal(size=100)
    assert_optimal(linbench.fit(X, y, backend="numpy", **options), X, y, **options)
