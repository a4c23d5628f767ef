import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import cg as scipy_cg
from sklearn.datasets import load_breast_cancer, load_diabetes

import linbench
from linbench.backends.numpy_backend import NumpyBackend
from linbench.bench.check.built_in import conditioned

TOL = 1e-9


def assert_within_tol(fit, X, right, tol=TOL):
    spreads = X.std(axis=0)
    assert fit.status == "converged"
    assert np.linalg.norm((fit.coef - right) * spreads) <= tol * np.linalg.norm(right * spreads)


def scipys_steps(X, y):
    """To the same true error, which it is told."""
    Z, target = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    right, errors = np.linalg.lstsq(Z, target)[0], []
    scipy_cg(Z.T @ Z, Z.T @ target, rtol=1e-15, callback=lambda x: errors.append(x - right))
    return 1 + int(np.argmax(np.linalg.norm(errors, axis=1) <= TOL * np.linalg.norm(right)))


@pytest.mark.parametrize("load", [load_diabetes, load_breast_cancer])
def test_it_takes_under_twice_scipys_steps(place, load):
    X, y = load(return_X_y=True)
    fit = linbench.fit(X, y, "cg", **place)
    assert_within_tol(fit, X, linbench.fit(X, y).coef)
    assert fit.epochs <= 2 * scipys_steps(X, y)


def test_each_step_is_one_pass(monkeypatch):
    passes, gradient = [], NumpyBackend.gradient
    monkeypatch.setattr(NumpyBackend, "gradient", lambda *a: passes.append(1) or gradient(*a))
    fit = linbench.fit(*load_diabetes(return_X_y=True), "cg", "numpy")
    # One more at the start, and one to confirm the end.
    assert len(passes) == fit.epochs + 2


@given(
    st.integers(0, 999),
    st.floats(0, 3),
    st.sampled_from([0.0, 1e-6, 0.1]),
    st.booleans(),
    st.sampled_from([0.0, 1e9]),
)
def test_converged_means_within_tol(seed, log_condition, l2, weighted, start):
    random = np.random.default_rng(seed)
    X = conditioned(10**log_condition, 60, 12, seed) + 3
    y = X @ random.normal(size=12) + random.normal(size=60)
    options = {"l2": l2, "sample_weight": random.uniform(0.9, 1.1, 60) if weighted else None}
    fit = linbench.fit(X, y, "cg", "numpy", start=start * random.normal(size=13), **options)
    # The ridge and the weights change what standardised means by a factor under two.
    assert_within_tol(fit, X, linbench.fit(X, y, **options).coef, 2 * TOL)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kind", ["dependent", "wide", "constant target"])
def test_steps_past_the_answer_leave_it_alone(kind, dtype):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 60 if kind == "wide" else 4)), random.normal(size=30)
    X[:, 3] = X[:, 0] + 0.1 * X[:, 1]
    y = np.ones(30) if kind == "constant target" else y
    fit = linbench.fit(X, y, "cg", "numpy", epochs=2000, dtype=dtype)
    rounding = 1e3 * np.finfo(dtype).eps
    np.testing.assert_allclose(fit.predict(X), linbench.fit(X, y).predict(X), atol=rounding)


def near_copy(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(50, 3))
    X[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    return X, X @ [1, 2, 3] + random.normal(size=50)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("seed", [0, 11])
def test_beyond_its_digits_it_stops_soon_and_does_not_diverge(seed, dtype):
    with pytest.raises(linbench.FitError, match="did not converge") as caught:
        linbench.fit(*near_copy(seed), "cg", "numpy", dtype=dtype, tol=1e-15)
    assert caught.value.fit.epochs < 11_000


def test_an_answer_within_tol_counts_though_rounding_fails_the_test():
    years = np.arange(2000.0, 2021)[:, None]
    y = 3 * years[:, 0] + np.sin(years[:, 0])
    fit = linbench.fit(years, y, "cg", "numpy", standardize=False)
    assert_within_tol(fit, years, linbench.fit(years, y).coef)
    X, y = load_breast_cancer(return_X_y=True)
    fit = linbench.fit(X, y, "cg", "numpy", dtype="float32")
    assert_within_tol(fit, X, linbench.fit(X, y).coef, 1e-4)
