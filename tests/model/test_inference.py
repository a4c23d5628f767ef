import re

import numpy as np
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
