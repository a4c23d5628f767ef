import numpy as np
import pandas as pd
import pytest

import linbench
from linbench.bench.oracle import exact

RNG = np.random.default_rng(0)
X = RNG.integers(0, 100, size=(24, 3)).astype(np.float64)
Y = RNG.integers(0, 100, size=24).astype(np.float64)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def frame(values):
    return pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)


KINDS = {
    "list": lambda a: a.tolist(),
    "uint8": lambda a: a.astype(np.uint8),
    "int64": lambda a: a.astype(np.int64),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "objects": lambda a: a.astype(object),
    "pandas": frame,
    "pandas, nullable": lambda a: frame(a).astype("Int64"),
    "Fortran order": np.asfortranarray,
    "strided": lambda a: a.repeat(2, axis=0)[::2],
    "negative strides": lambda a: np.flip(np.flip(a).copy()),
    "read-only": read_only,
    "other byte order": lambda a: a.astype(a.dtype.newbyteorder()),
    "jax": lambda a: pytest.importorskip("jax.numpy").asarray(a.astype(np.float32)),
    "torch": lambda a: pytest.importorskip("torch").tensor(a),
    "torch with gradients": lambda a: pytest.importorskip("torch").tensor(a, requires_grad=True),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_array_gives_the_same_theta(place, kind):
    theta = linbench.fit(KINDS[kind](X), KINDS[kind](Y), **place).theta
    assert (type(theta), theta.dtype) == (np.ndarray, np.float64)
    np.testing.assert_allclose(theta, exact.solve(X, Y).theta, rtol=1e-11)


def test_booleans_count_as_zero_and_one(assert_exact):
    assert_exact(X > 50, Y > 50)


@pytest.mark.parametrize("solver", ["direct", "gd"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_input_is_left_as_it_was(place, solver, order):
    features, target = X.copy(order), Y.copy()
    linbench.fit(features, target, solver=solver, **place)
    assert np.array_equal(features, X) and np.array_equal(target, Y)


NONSENSE = {
    "complex X": (X + 1j, Y),
    "complex y": (X, Y + 1j),
    "text": ([["a"], ["b"]], [1, 2]),
    "a text column": (pd.DataFrame({"x": [1, 2], "town": ["a", "b"]}), [1, 2]),
    "ragged": ([[1, 2], [3]], [1, 2]),
    "three dimensions": (X[:, :, None], Y),
    "two targets": (X, X[:, :2]),
    "no rows": (X[:0], Y[:0]),
    "unequal lengths": (X, Y[1:]),
    "a number": (1.0, 2.0),
    "no target": (X, None),
    "None in a list": ([1, None, 3], [1, 2, 3]),
    "pandas' NA": (pd.DataFrame({"x": pd.array([1, None, 3])}), [1, 2, 3]),
    "masked values": (np.ma.masked_greater(X, 90), Y),
}


@pytest.mark.parametrize("name", NONSENSE)
def test_nonsense_is_refused(place, name):
    with pytest.raises(linbench.InputError):
        linbench.fit(*NONSENSE[name], **place)


def test_a_theta_beyond_float64_is_an_error(place):
    with pytest.raises((linbench.InputError, linbench.FitError)):
        linbench.fit(X * 1e-300, Y * 1e300, **place)
