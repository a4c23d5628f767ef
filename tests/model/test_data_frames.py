"""A DataFrame is fitted where it lies, and gives what its array gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linbench

TYPES = ["f8", "i8", "f4", "i4", "u1", "bool", "i1", "u8", "f2", ">f8"]


def table(rows):
    random = np.random.default_rng(rows)
    values = {kind: random.integers(-3 * ("u" not in kind), 100, rows) for kind in TYPES}
    frame = pd.DataFrame({kind: column.astype(kind) for kind, column in values.items()})
    X = np.column_stack([frame[kind].to_numpy().astype(float) for kind in TYPES])
    return frame, X, X @ np.arange(1, 11) + random.normal(size=rows)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("rows", [300, 10_003, 40_001])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"degree": 2, "l2": 0.1}], ids=str)
def test_every_type_of_column(backend, rows, options):
    frame, X, y = table(rows)
    right = linbench.fit(X, y, backend=backend, **options).theta
    assert_allclose(linbench.fit(frame, y, backend=backend, **options).theta, right, rtol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "cg"},
        {"l1": 0.1},
        {"backend": "python"},
        {"sample_weight": np.arange(20_002) % 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_ways_through_a_fit(options):
    frame, X, y = table(40_003)
    options = {"backend": "numpy"} | options
    found, right = (
        linbench.fit(x[::2], y[::2], **options).theta for x in (frame.iloc[:, :3], X[:, :3])
    )
    assert_allclose(found, right, rtol=1e-9)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_estimator_makes_no_copy(backend):
    frame, X, y = table(600_000)
    frame, model = frame[TYPES[:6]], linbench.LinearRegression(backend=backend)
    right = model.fit(X[:, :6], y).coef_
    tracemalloc.start()
    model.fit(frame, pd.Series(y, copy=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X[:, :6].nbytes / 2
    assert_allclose(model.coef_, right, rtol=1e-11)
    assert list(model.feature_names_in_) == TYPES[:6]


def test_any_true_byte_counts_as_one():
    flags = np.resize(np.uint8([0, 255, 7]), 10_001).view(bool)
    frame = pd.DataFrame({"flag": flags, "count": np.arange(10_001)})
    assert_allclose(
        linbench.fit(frame, 1 + 2.0 * flags + frame["count"]).theta, [1, 2, 1], rtol=1e-11
    )


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_missing_value_is_named(backend):
    frame, _, y = table(40_001)
    frame.loc[30_001, "f4"] = np.nan
    with pytest.raises(linbench.InputError, match="NaN at row 30001, column 2"):
        linbench.fit(frame, y, backend=backend)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_column_of_tiny_values_is_not_taken_for_zeros(backend):
    frame, _, y = table(10_003)
    frame["rare"], frame["none"] = np.where(np.arange(len(y)) == 5, 1e-200, 0.0), 0.0
    fit = linbench.fit(frame, y, backend=backend)
    assert (fit.rank, fit.coef[-1]) == (11, 0)
    assert fit.predict(frame)[5] == pytest.approx(y[5], rel=1e-11)
