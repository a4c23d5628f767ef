"""With `standardize=False`, `tol` and the bound mean what they always do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbench

RAW = {"backend": "numpy", "standardize": False}
X = np.random.default_rng(0).standard_normal((1000, 3))
SLOPES = np.array([1.0, 2, 3])
Y = X @ SLOPES


@pytest.mark.parametrize("solver", ["gd", "momentum", "cg", "cd", "cd-gram"])
@pytest.mark.parametrize(
    ("dtype", "level", "tol"), [("float32", 1e3, 1e-4), ("float64", 1e6, 1e-9)]
)
def test_a_large_intercept_hides_no_error_in_the_slopes(solver, dtype, level, tol):
    fit = linbench.fit(X, Y + level, solver, dtype=dtype, **RAW)
    assert np.linalg.norm(fit.coef - SLOPES) <= tol * np.linalg.norm(SLOPES)


def test_a_large_slope_hides_no_error_in_the_others():
    scales = np.array([0.05, 1, 1])
    fit = linbench.fit(X * scales, Y, "gd", tol=1e-3, **RAW)
    assert np.linalg.norm(fit.coef * scales - SLOPES) <= 1e-3 * np.linalg.norm(SLOPES)


def test_slopes_that_rounding_keeps_from_tol_raise():
    with pytest.raises(linbench.FitError, match="standardize=True"):
        linbench.fit(X, Y + 1e11, "gd", **RAW)


def test_a_large_intercept_does_not_put_stop_cost_out_of_reach():
    fit = linbench.fit(X, Y + 1e13, "gd", stop_cost=1e-3, **RAW)
    assert fit.status == "stopped"
    assert_allclose(fit.coef, SLOPES, atol=0.05)


@pytest.mark.parametrize(("y", "options"), [(0 * Y, {}), (Y - Y.mean(), {"l1": 50})])
def test_slopes_of_zero_converge(y, options):
    fit = linbench.fit(3 * X + 1, y + 100, "gd", **options, **RAW)
    assert_allclose(fit.theta, [100, 0, 0, 0], atol=1e-7)


@pytest.mark.parametrize("epochs", [None, 1])
@pytest.mark.parametrize("solver", ["cd", "cd-gram"])
def test_the_bound_holds_on_columns_of_any_scale(solver, epochs):
    random = np.random.default_rng(0)
    unit, scales = random.standard_normal((200, 12)), np.logspace(0, 28, 12)
    data = unit * scales, unit @ np.resize([1.0, -1], 12)
    options = {"positive": True, "l1": 0.05}
    fit = linbench.fit(*data, solver, start="random", epochs=epochs, **options, **RAW)
    assert (fit.coef >= 0).all()
    if epochs is None:
        right = linbench.fit(*data, backend="numpy", **options)
        assert_allclose(fit.coef, right.coef, rtol=1e-8)
