"""Dependent columns and wide data: the exact least slopes, without a QR where none is needed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linbench
from linbench.backends.solvers.source import Rows
from linbench.bench.oracle import exact
from linbench.bench.run.kinds import generate

on_the_fast_backends = pytest.mark.parametrize("backend", ["numpy", "numba"])


def fit_counting_qr(X, y, **options):
    calls, triangle = [], Rows.triangle
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rows, "triangle", lambda *given: calls.append(1) or triangle(*given))
        return linbench.fit(X, y, **options), len(calls)


def assert_digits(X, coef, right):
    """The promised eleven, of the standardised slopes."""
    sizes, errors = np.abs(right) * X.std(axis=0), np.abs(coef - right) * X.std(axis=0)
    assert (errors <= 1e-11 * np.maximum(sizes, 1e-3 * sizes.max())).all()


def assert_exact(X, y, backend, qr=0, **options):
    (fit, count), right = (
        fit_counting_qr(X, y, backend=backend, **options),
        exact.solve(X, y, **options),
    )
    assert_digits(X, fit.coef, right.theta[-X.shape[1] :])
    floor = 1e-3 * (np.abs(right.theta[-X.shape[1] :]) * X.std(axis=0)).max()
    assert fit.theta[0] == pytest.approx(right.theta[0], rel=1e-11, abs=1e-11 * floor)
    assert fit.rank == (None if "l2" in options else right.rank)
    assert qr is None or count == qr


def tied(kind, seed, rows=1500):
    random = np.random.default_rng(seed)
    a, b, c = np.round(random.normal(size=(3, rows)) * 100)
    hot = np.eye(5)[random.choice(5, rows, p=[0.6, 0.3, 0.07, 0.02, 0.01])]
    X = {
        "indicators": np.c_[hot, a, np.eye(3)[random.integers(3, size=rows)]],
        "an absent level": np.c_[hot, np.zeros(rows), a],
        "scaled indicators": np.c_[hot * [3, 5, 7, 11, 13], a],
        "a total": np.c_[a, b, a + b, c],
        "other units": np.c_[a * 5, a * 9 + 32, b],
        "among correlated columns": np.c_[30 * a + b, 5 * (30 * a + c), 9 * (30 * a + c) + 32],
        "start, end and length": np.c_[1.7e9 + a, 1.7e9 + a + b, b],
    }[kind]
    return X, 2 + (X - X[0]) @ random.normal(size=X.shape[1]) + random.normal(size=rows)


@on_the_fast_backends
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "kind",
    [
        *("indicators", "an absent level", "scaled indicators", "a total", "other units"),
        *("among correlated columns", "start, end and length"),
    ],
)
def test_dependent_columns_need_no_qr(backend, weighted, kind):
    X, y = tied(kind, 0)
    assert_exact(
        X, y, backend, **{"sample_weight": np.arange(len(y)) % 7 + 1.0} if weighted else {}
    )


@on_the_fast_backends
@pytest.mark.parametrize("gap", [2.0**-20, 2.0**-27, 2.0**-33])
def test_columns_that_the_gram_matrix_cannot_tell_apart_are_not_merged(backend, gap):
    X, y = tied("a total", 1)
    X[7, 2] += 4096 * gap
    fit, count = fit_counting_qr(X, y, backend=backend)
    assert (fit.rank, count) == (4, 1)
    assert_digits(X, fit.coef, exact.solve(X, y).theta[1:])


@on_the_fast_backends
@pytest.mark.parametrize("bits", [20, 28, 34])
def test_a_small_part_of_a_dependence_among_close_columns_is_kept(backend, bits):
    X, y = tied("a total", 3)
    a, b, _, c = X.T
    X = np.c_[2**12 * a, 2**12 * a + b, c, 0.75 * 2**12 * a + c * 2.0 ** (12 - bits)]
    assert_exact(X, y, backend, qr=None)


@pytest.mark.parametrize(("backend", "dtype"), [("numba", "float64"), ("numpy", "float32")])
@pytest.mark.parametrize("seed", range(6))
def test_a_copy_that_lapacks_condition_estimate_misses(backend, dtype, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(5000, 100))
    X[:, 0] = random.integers(0, 10, 5000)
    X[:, -1] = 100 * X[:, 0]
    fit = linbench.fit(X, X[:, 0] + random.normal(size=5000), backend=backend, dtype=dtype)
    assert (fit.rank, fit.coef[-1]) == (99, pytest.approx(100 * fit.coef[0], rel=1e-11))


@on_the_fast_backends
@pytest.mark.parametrize("size", [1e4, 1e5, 1e6])
@pytest.mark.parametrize("factor", [0.5, 2.5])
def test_a_copy_beside_a_close_column(backend, size, factor):
    random = np.random.default_rng(18)
    a = np.rint(random.normal(size=200) * size)
    b = a + random.integers(-10, 11, 200)
    assert_exact(np.c_[a, b, factor * a], b - a + random.normal(size=200), backend, qr=None)


@on_the_fast_backends
def test_two_near_dependences_do_not_cancel(backend):
    X, y = tied("a total", 2)
    nudge = np.arange(len(y)) % 2 * 2.0**-22
    X = np.c_[X[:, :2], X[:, 0] + nudge, X[:, 1] - nudge]
    assert linbench.fit(X, y, backend=backend).rank == 3


def test_indicators_from_a_float32_gram_matrix(monkeypatch):
    X, y = generate("full-one-hot", 5000, 112)
    right = linbench.fit(X, y, backend="numpy", tol=1e-15)
    precisions, moments = set(), Rows.moments
    monkeypatch.setattr(Rows, "moments", lambda s, one: precisions.add(one) or moments(s, one))
    fit = linbench.fit(X, y, backend="numba")
    assert (precisions, fit.rank) == ({True}, 112 - 7)
    assert_digits(X, fit.coef, right.coef)
    assert fit.intercept == pytest.approx(right.intercept, rel=1e-11)


@on_the_fast_backends
def test_indicators_in_very_different_units_get_the_least_slopes(backend):
    X, y = generate("full-one-hot", 2000, 48)
    units = 10 ** np.random.default_rng(0).uniform(-2, 2, 48)
    terms = (linbench.fit(X * units, y, backend=backend).coef / units).reshape(3, 16)
    assert (np.abs(terms.sum(axis=1)) <= 16 * np.finfo(float).eps * np.abs(terms).sum(axis=1)).all()


def wide(seed, rows=7, features=66):
    random = np.random.default_rng(seed)
    X = np.round(random.normal(size=(rows, features)) * 20)
    return X, np.round(random.normal(size=rows) * 99)


WIDE = {
    "plain": lambda X: X,
    "far from zero": lambda X: X + 1.7e9,
    "unequal units": lambda X: X * 2.0 ** (np.arange(66) % 9 * 5),
    "two large columns": lambda X: X * np.r_[2000, 500, np.ones(64)],
    "close rows": lambda X: X + 2**14 * np.outer(np.arange(7), X[0]),
    "repeated rows": lambda X: X[[0, 1, 2, 0, 3, 1, 0]],
    "constant columns": lambda X: np.where(np.arange(66) % 3, X, 0.1),
}


@on_the_fast_backends
@pytest.mark.parametrize("kind", WIDE)
def test_wide_data_needs_no_qr(backend, kind):
    X, y = wide(0)
    assert_exact(WIDE[kind](X), y, backend)


@on_the_fast_backends
@pytest.mark.parametrize(
    "options", [{"intercept": False}, {"sample_weight": np.arange(1.0, 8) ** 3}]
)
def test_options_on_wide_data(backend, options):
    X, y = wide(1)
    assert_exact(WIDE["repeated rows"](X), y, backend, **options)


@pytest.mark.parametrize("offset", [1e3, 1e5])
def test_repeated_rows_among_close_ones(offset):
    X, y = wide(5)
    assert_exact(WIDE["repeated rows"](X) + offset, y, "numpy", intercept=False)


@on_the_fast_backends
def test_rows_that_differ_only_in_small_columns_are_not_merged(backend):
    X, y = wide(2)
    X[1, :33], X[:, 33:] = X[0, :33], X[:, 33:] * 2.0**-30
    fit, count = fit_counting_qr(X, y, backend=backend)
    assert (fit.rank, count) == (6, 1)
    assert np.abs(fit.predict(X) - y).max() <= 1e-11 * y.std()


@on_the_fast_backends
@given(st.integers(0, 99), st.floats(-2, 5), st.booleans())
def test_a_wide_ridge_equals_the_tall_one_that_stacks_the_rows(backend, seed, log_l2, intercept):
    X, y = wide(seed, 20, 70)
    options = {"l2": 10**log_l2, "intercept": intercept, "backend": backend}
    fit, count = fit_counting_qr(X + 3, y, **options)
    assert count == 0
    assert_digits(X, fit.coef, linbench.fit(np.tile(X + 3, (4, 1)), np.tile(y, 4), **options).coef)


def test_close_rows_in_several_bands(monkeypatch):
    monkeypatch.setattr("linbench.backends.solvers.direct.wide._BAND_ELEMENTS", 200)
    X, y = wide(4)
    assert_exact(WIDE["close rows"](X), y, "numpy")


def test_every_backend_solves_wide_data_through_its_rows(place):
    X, y = wide(3)
    fit, count = fit_counting_qr(X, y, **place)
    assert count == 0
    assert_digits(X, fit.coef, exact.solve(X, y).theta[1:])


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_nearly_square_data(correlation):
    X, _ = generate("independent", 800, 720)
    X[:, 1:] += correlation * X[:, :-1]
    X, right = np.round(X * 1000), np.arange(720) % 13 - 6.5
    assert_digits(X, linbench.fit(X, 5 + X @ right, backend="numba").coef, right)
