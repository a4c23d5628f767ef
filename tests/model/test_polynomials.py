"""Features far from zero, whose raw powers cancel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import linbench
from linbench.bench.oracle import exact
from linbench.model import plots
from linbench.model.storage import Model, load_model, save_model
from linbench.model.tables import Feature

STEPS = 10.0 * np.arange(1000)
TIMES = 1.7e9 + STEPS
WAVE = np.sin(2 * (STEPS - STEPS.mean()) / STEPS.std())
# A model may lose ten bits before it keeps a centre, and each of its terms rounds.
ROUNDING = 2.0**-38

offsets = st.sampled_from([0.0, 50.0, -2000.0, 1.7e9, 1.7e12, -4e15])


def whole_numbers(seed, rows=60, features=1):
    """Any offset can be added to these without rounding."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 1000, (rows, features)).astype(float)
    return X, np.sin(X[:, 0] / 200) + 0.1 * random.normal(size=rows)


def fit_of(X, y, **options):
    return linbench.fit(X, y, backend="numpy", **options)


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 9, 20])
def test_unix_time_predicts_as_numpys_polynomial_does_near_zero(degree):
    fit, right = fit_of(TIMES, WAVE, degree=degree), Polynomial.fit(STEPS, WAVE, degree)(STEPS)
    # A line keeps its raw form until that loses twenty bits.
    assert_allclose(fit.predict(TIMES), right, rtol=0, atol=ROUNDING * (2**10 if degree < 2 else 1))
    assert (fit.status, fit.rank) == ("converged", degree)
    if degree in (3, 4):
        assert linbench.score(fit, TIMES, WAVE).r2 == pytest.approx(0.9785, abs=5e-5)


@pytest.mark.parametrize("rows", [40, 1200])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"l2": 0.01}, {"l2": 1e-9, "intercept": False}], ids=str
)
def test_theta_is_still_that_of_the_raw_powers(rows, options):
    X, y = whole_numbers(0, rows, 2)
    X[:, 0] += 1.7e9
    fit = fit_of(X, y, degree=3, **options)
    assert_allclose(fit.theta, exact.solve(X, y, degree=3, **options).theta, rtol=1e-11)
    assert fit.centred.centre[1] == 0


@given(st.integers(0, 99), offsets, offsets, st.integers(1, 8))
def test_shifting_a_feature_never_changes_predictions(seed, first, second, degree):
    X, y = whole_numbers(seed, features=2)
    new, shift = whole_numbers(seed + 1, features=2)[0], [first, second]
    moved, right = fit_of(X + shift, y, degree=degree), fit_of(X, y, degree=degree).predict(new)
    allowed = ROUNDING * (2**10 if degree == 1 else 2**degree)
    assert_allclose(moved.predict(new + shift), right, rtol=0, atol=allowed)


@given(st.integers(0, 99), offsets, st.booleans())
def test_a_higher_degree_never_fits_worse(seed, offset, intercept):
    X, y = whole_numbers(seed)
    fits = [fit_of(X + offset, y, degree=degree, intercept=intercept) for degree in range(1, 13)]
    errors = np.array([linbench.score(fit, X + offset, y).mse for fit in fits])
    assert (np.diff(errors) <= 1e-9 * errors[1:]).all()


@given(st.integers(0, 99), offsets, st.integers(1, 60), st.integers(2, 80), st.booleans())
def test_r2_is_never_negative(seed, offset, degree, rows, skewed):
    random = np.random.default_rng(seed)
    x = offset + (random.lognormal(3, 1, rows) if skewed else random.uniform(0, 30, rows))
    y = random.normal(size=rows)
    assert linbench.score(fit_of(x, y, degree=degree), x, y).r2 >= -1e-12


@pytest.mark.parametrize("degree", [3, 4, 6])
def test_powers_that_the_caller_rounded_fit_no_worse_than_a_line(degree):
    X = TIMES[:, None] ** np.arange(1, degree + 1)
    line = linbench.score(fit_of(TIMES, WAVE), TIMES, WAVE).r2
    assert linbench.score(fit_of(X, WAVE), X, WAVE).r2 >= line - 1e-6


def test_a_model_near_zero_keeps_no_centre():
    assert fit_of(STEPS, WAVE, degree=3).centred is None
    assert fit_of([2001, 2002, 2003], [3, 5, 7]).centred is None


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("options", [{}, {"l2": 1e-30}])
def test_each_fold_equals_a_fit_on_the_others(wild, options):
    x, y = TIMES[::10].copy(), WAVE[::10]
    x[:25] *= not wild
    found = linbench.cross_validate(x, y, 4, shuffle=False, degree=4, **options).best.folds
    # With the zeros among the training rows, a quartic has no one answer in float64.
    for fold, (train, test) in zip(found[:1] if wild else found, KFold(4).split(x), strict=False):
        alone = fit_of(x[train], y[train], degree=4, **options)
        assert fold.rmse == pytest.approx(linbench.score(alone, x[test], y[test]).rmse, rel=1e-7)


def test_the_saved_model_the_estimator_and_the_plot_all_keep_the_centre(tmp_path):
    fit = fit_of(TIMES, WAVE, degree=4)
    right = Polynomial.fit(STEPS, WAVE, 4)
    save_model(Model.from_fit(fit, "y", (Feature("t", None),)), tmp_path / "m")
    assert load_model(tmp_path / "m").predict(TIMES).tolist() == fit.predict(TIMES).tolist()
    model = linbench.LinearRegression(degree=4).fit(TIMES[:, None], np.c_[WAVE, STEPS])
    assert_allclose(model.predict(TIMES[:, None]), np.c_[right(STEPS), STEPS], atol=1e-9)
    line = plots.fitted_lines(fit, TIMES, WAVE)[0].chart.layer[-1].data
    assert_allclose(line.y, right(line.x - 1.7e9), atol=ROUNDING)


def test_the_estimator_obeys_coefficients_set_by_hand():
    model = linbench.LinearRegression(degree=2).fit(TIMES[:, None], WAVE)
    model.coef_, model.intercept_ = np.array([2.0, 1.0]), 1.0
    assert model.predict([[3.0]]).tolist() == [16.0]


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"l1": 1e-3}], ids=str)
def test_a_large_constant_column_gets_no_slope_under_a_ridge(options):
    u = np.random.default_rng(0).normal(size=100)
    fit = fit_of(np.c_[u, np.full(100, 1700000123.0)], np.sin(u), degree=4, l2=1e-3, **options)
    alone = fit_of(u, np.sin(u), degree=4, l2=1e-3, **options)
    assert not fit.coef[1::2].any()
    assert_allclose(fit.coef[::2], alone.coef, rtol=0, atol=2e-9)


@pytest.mark.parametrize("others", [np.ones(1000), np.eye(2)[np.arange(1000) % 2], TIMES[::-1]])
def test_a_power_that_no_intercept_would_lose_is_refused(others):
    with pytest.raises(linbench.InputError, match="fit with an intercept"):
        fit_of(np.c_[TIMES, others], WAVE, degree=3, intercept=False)
