"""The passes between plain and exact keep to the rounding that they claim."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.backends import registry
from linbench.backends.data import Data
from linbench.backends.solvers.moments import measure

EPSILON = np.finfo(float).eps


@pytest.fixture(autouse=True, scope="module")
def on_small_data_too():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("linbench.backends.numba_backend.finer.LEAST_ELEMENTS", 0)
        yield


@pytest.mark.parametrize("name", ["numpy", "numba"])
@given(
    st.integers(30, 9000), st.integers(1, 20), st.sampled_from([0.0, 3.0, 500.0]), st.booleans(),
    st.booleans(), st.sampled_from("CF"),
)  # fmt: skip
def test_at_the_optimum(name, rows, features, offset, few_values, weighted, order):
    backend, random = registry.load(name), np.random.default_rng([rows, features])
    X = np.sort(random.normal(size=(rows, features)), axis=0) + random.normal(size=(rows, features))
    X = np.asarray((np.round(X) * 0.1 if few_values else X) + offset, order=order)
    y = X @ random.normal(size=features) + np.sign(np.arange(rows) - rows / 3)
    weights = random.uniform(0.01, 1, rows) if weighted and name == "numba" else None
    data = Data(X, y[:, None], weights)
    moments = measure(backend, data, False, False)
    slopes = np.linalg.lstsq(moments.covariance[:-1, :-1], moments.covariance[:-1, -1])[0]
    high = np.r_[moments.offset[-1] - slopes @ moments.offset[:-1], slopes, -1.0]
    vector = high, high * EPSILON / 3
    found, share = backend.finer_product(data, 1.0, moments, vector)
    right = backend.gram_product(data, moments.frame, vector, True)[0]
    spreads = np.sqrt(np.r_[1.0, moments.variance + moments.offset**2])
    plain = EPSILON * moments.weight * spreads * np.linalg.norm(high * spreads)
    assert (np.abs(found - right) <= share * plain + 2 * EPSILON * np.abs(right)).all()
    assert backend.finer_product(data, share / 2, moments, vector) is None
