import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import linbench
from linbench.bench.check import nist


def sample(rows, noise):
    random = np.random.default_rng(rows)
    X = random.normal([0, 50, -2], [1, 5, 0.1], (rows, 3))
    return X, 2 + X @ [1, -1, 3] + noise * random.normal(size=rows), random.uniform(1, 3, rows)


@pytest.mark.parametrize(("rows", "noise"), [(20, 1.0), (3000, 1.0), (3000, 1e-3)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_errors_and_intervals_equal_statsmodels(rows, noise, intercept, weighted):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    X, y, weights = sample(rows, noise)
    weights = weights if weighted else None
    fit = linbench.fit(X, y, intercept=intercept, sample_weight=weights)
    found = linbench.uncertainty(fit, X, y, 0.9, weights)
    design = np.c_[np.ones(rows), X] if intercept else X
    peer = api.WLS(y, design, weights if weighted else 1.0).fit()
    np.testing.assert_allclose(found.standard_error, peer.bse, rtol=1e-9)
    np.testing.assert_allclose(np.c_[found.low, found.high], peer.conf_int(0.1), rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", "Wampler3", "Wampler5"]
)
def test_nists_certified_standard_errors(shared_data, name):
    path = shared_data / "nist" / f"{name}.dat"
    certified = re.findall(r"^\s*B\d+\s+\S+\s+(\S+)\s*$", path.read_text(), re.MULTILINE)
    problem = nist.read(path)
    fit = linbench.fit(problem.X, problem.y, **problem.options)
    found = linbench.uncertainty(fit, problem.X, problem.y).standard_error
    np.testing.assert_allclose(found, np.array(certified, dtype=float), rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"l2": 1}, "penalty"), ({"positive": True}, "bound"), ({"epochs": 2}, "stopped")],
)
def test_fits_without_valid_errors_are_refused(options, reason):
    X, y, _ = sample(20, 1.0)
    with pytest.raises(linbench.InputError, match=reason):
        linbench.uncertainty(linbench.fit(X, y, **options), X, y)


def test_data_without_valid_errors_is_refused():
    X, y, _ = sample(20, 1.0)
    cases = {
        "depend": (X[:, [0, 0]], y),
        "constant": (X * [1, 0, 1], y),
        "more rows": (X[:4], y[:4]),
    }
    for reason, data in cases.items():
        with pytest.raises(linbench.InputError, match=reason):
            linbench.uncertainty(linbench.fit(*data), *data)
    with pytest.raises(linbench.InputError, match="made on"):
        linbench.uncertainty(linbench.fit(X, y), X[1:], y[1:])


def test_a_weighted_fit_needs_its_weights():
    X, y, weights = sample(20, 1.0)
    with pytest.raises(linbench.InputError, match="sample_weight"):
        linbench.uncertainty(linbench.fit(X, y, sample_weight=weights), X, y)


@pytest.mark.parametrize("rows", [20, 3000])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("degree", [1, 2])
def test_the_summary_equals_statsmodels(rows, intercept, weighted, robust, degree):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    X, y, weights = sample(rows, 5.0)
    weights = 1000 * weights if weighted else None
    fit = linbench.fit(X, y, intercept=intercept, sample_weight=weights, degree=degree)
    found = linbench.summary(fit, X, y, 0.9, weights, robust)
    design = np.hstack([X**power for power in range(1, degree + 1)])
    design = np.c_[np.ones(rows), design] if intercept else design
    model = api.WLS(y, design, weights if weighted else 1.0)
    peer = model.fit(cov_type="HC3" if robust else "nonrobust", use_t=True)
    # statsmodels inverts the raw design, and its Wald test the square of that.
    rounding = 100 * np.finfo(float).eps * np.linalg.cond(design)
    pairs = [
        (found.standard_error, peer.bse),
        (found.t, peer.tvalues),
        (np.c_[found.low, found.high], peer.conf_int(0.1)),
        (found.residual_standard_error, peer.scale**0.5),
        (found.degrees_of_freedom, peer.df_resid),
        ([found.r2, found.adjusted_r2], [peer.rsquared, peer.rsquared_adj]),
        (found.f, peer.fvalue),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=100 * rounding)
    # A far tail's relative error is the statistic's times its logarithm.
    p_values = np.append(found.p, found.f_p), np.append(peer.pvalues, peer.f_pvalue)
    np.testing.assert_allclose(*p_values, rtol=1e5 * rounding, atol=1e-300)
    new = model.fit().get_prediction(design[:5], weights=weights[:5] if weighted else None)
    np.testing.assert_allclose(
        np.transpose(found.prediction_interval(X[:5], weights[:5] if weighted else None)),
        new.conf_int(obs=True, alpha=0.1),
        rtol=100 * rounding,
    )


@pytest.mark.parametrize("rows", [30, 3000])
@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("offset", [4e11, 1e14])
def test_an_offset_changes_neither_errors_nor_intervals(rows, robust, degree, offset):
    random = np.random.default_rng(rows)
    X = random.integers(-50, 50, (rows, 2)).astype(float)
    y = X @ [1.1, -2.3] + 1e-4 * random.normal(size=rows)
    near, far = (
        linbench.summary(linbench.fit(x, y, degree=degree), x, y, robust=robust)
        for x in (X, X + offset)
    )
    # The highest powers' coefficients are the same wherever zero lies. Residuals in float64 keep
    # ten digits of this noise.
    np.testing.assert_allclose(far.standard_error[-2:], near.standard_error[-2:], rtol=1e-9)
    np.testing.assert_allclose(far.f, near.f, rtol=1e-8)
    np.testing.assert_allclose(
        far.prediction_interval(X + offset), near.prediction_interval(X), rtol=0, atol=1e-11
    )


def test_dependent_and_constant_columns_are_named():
    X, y, _ = sample(20, 1.0)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(total=X[:, 0] + X[:, 2], k=7.0)
    with pytest.raises(linbench.InputError, match="a, c, total depend on one another, and k is"):
        linbench.uncertainty(linbench.fit(table, y), table, y)


def test_robust_errors_are_refused_where_one_row_settles_a_coefficient():
    X, y, _ = sample(20, 1.0)
    X[:, 2] = np.arange(20) == 4
    with pytest.raises(linbench.InputError, match="one row alone"):
        linbench.uncertainty(linbench.fit(X, y), X, y, robust=True)


def test_a_weighted_fits_interval_needs_the_new_rows_weights():
    X, y, weights = sample(20, 1.0)
    found = linbench.summary(linbench.fit(X, y, sample_weight=weights), X, y, 0.9, weights)
    with pytest.raises(linbench.InputError, match="each new row's weight"):
        found.prediction_interval(X)


def test_judging_a_fit_on_numpy_never_loads_numba(tmp_path):
    script = """
import sys, numpy as np, linbench
from linbench.model import auto_backend
X, y = np.arange(20.0), np.sin(np.arange(20))
fit = linbench.fit(X, y, backend="numpy")
auto_backend.record("numpy", 60.0)
linbench.summary(fit, X, y), linbench.score(fit, X, y), linbench.plot(fit, X, y, "fit.html")
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"False\n"


@pytest.mark.parametrize("rows", [5, 3000])
def test_a_perfect_fit_calls_nothing_significant(rows):
    x = np.arange(float(rows))
    found = linbench.summary(linbench.fit(x, 2 * x), x, 2 * x)
    assert np.isnan([*found.t, *found.p, found.f]).all()
    assert (found.r2, found.residual_standard_error) == (1, pytest.approx(0, abs=1e-15 * rows))
