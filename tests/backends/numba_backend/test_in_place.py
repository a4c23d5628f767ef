"""Epochs that read the caller's rows where they lie, against numpy's on its standardised copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.backends.numba_backend import in_place
from linbench.model.fitting import prepare


def among_nans(x, order):
    """A read-only view, beyond which any read spoils the result."""
    around = np.full(np.add(x.shape, 34), np.nan, x.dtype, order)
    view = around[(slice(17, -17),) * x.ndim]
    view[...] = x
    view.flags.writeable = False
    return view


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "part of C": lambda x: among_nans(x, "C"),
    "part of F": lambda x: among_nans(x, "F"),
    "upside down": lambda x: among_nans(x[::-1], "C")[::-1],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
}


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(in_place, "LEAST_BYTES", 0)


def sample(rows, features, dtype="float64"):
    random = np.random.default_rng([rows, features])
    X = random.normal(3, 2, (rows, features))
    y = X @ random.normal(size=features) + random.normal(size=rows)
    return X.astype(dtype), y.astype(dtype)


def takes_numpys_steps(X, y, **options):
    """Asserts it, and says whether the rows were read in place."""
    (rows, features), dtype = X.shape, options.setdefault("dtype", X.dtype.name)
    options = {"solver": "gd", "epochs": 3, "learning_rate": 0.02 / features} | options
    run = prepare(X, y, backend="numba", history=3, **options)
    ours, right = run.solve(), linbench.fit(X, y, backend="numpy", history=3, **options)
    rounding, spread = 4 * (rows**0.5 + features) * np.finfo(dtype).eps, np.ptp(X, axis=0)
    bound = rounding * np.abs(right.coef * spread).max()
    assert_allclose(ours.coef * spread, right.coef * spread, rtol=0, atol=bound)
    assert_allclose(ours.history[-1].cost, right.history[-1].cost, rtol=rounding)
    return run._descent.setup.design.x is run.source.data.x and np.shares_memory(
        run.source.data.x, X
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_shape_and_memory_order(layout, dtype):
    widths = [1, 2, 3, 8, 13] if "F" in layout else [2, 3, 8, 17, 18, 19, 36, 37, 48, 67]
    for features in widths:
        for rows in 3, 4, 17, 64, 131, 1031:
            X, y = sample(rows, features, dtype)
            assert takes_numpys_steps(LAYOUTS[layout](X), among_nans(y, "C"))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("features", "order"), [(3, "C"), (5, "F"), (43, "C")])
def test_options_on_rows_that_threads_share(features, order, dtype):
    X, y = sample(120_007 // features, features, dtype)
    X, weights = np.asarray(X, order=order), np.linspace(0.1, 7, len(y))
    X[:, 1] = 2.5
    for options in (
        {"sample_weight": weights},
        {"sample_weight": weights, "intercept": False},
        {"standardize": False, "learning_rate": 1e-3},
        {"l1": 0.1, "l2": 0.5},
    ):
        assert takes_numpys_steps(X, np.repeat(y, 2)[::2], **options)


@pytest.mark.parametrize("features", [3, 23])
def test_huge_offsets_cost_no_digits(features):
    X = np.random.default_rng(0).integers(-9, 10, (999, features)).astype(float)
    slopes = np.arange(1.0, features + 1)
    far = X + 2.0**52, X @ slopes - 2.0**50
    assert takes_numpys_steps(*far)
    # `tol` bounds the norm of the error, and the columns have about one spread.
    found = linbench.fit(*far, "gd", "numba", tol=1e-12).coef
    assert_allclose(found, slopes, rtol=0, atol=2e-12 * np.linalg.norm(slopes))


@pytest.mark.parametrize(
    ("dtype", "scale", "read_in_place"),
    [
        ("float64", 1e30, True),
        ("float64", 1e150, False),
        ("float32", 1e3, True),
        ("float32", 1e18, False),
    ],
)
def test_extreme_scales_are_copied(dtype, scale, read_in_place):
    X, y = sample(500, 4, dtype)
    X *= np.array([scale, 1 / scale, 1, scale], dtype)
    for target in y * scale, y / scale:
        assert takes_numpys_steps(X, target) == read_in_place
    takes_numpys_steps(X, y, sample_weight=np.linspace(1, 2, 500) * scale**2)


def test_what_no_kernel_reads_is_copied():
    X, y = sample(300, 30)
    assert not takes_numpys_steps(np.asfortranarray(X), y)
    assert not takes_numpys_steps(X[:, ::2], y)
    assert not takes_numpys_steps(X[:, :1], y)
    assert not takes_numpys_steps(X, y, dtype="float32")
