"""Numba's float32 Gram matrix, whose errors add up along correlated columns."""

import numpy as np
import pytest

import linbench

# Refinement's goal, which leaves room under the promised 1e-11.
GOAL = 5e-12


@pytest.mark.parametrize("seed", [57, 90])
def test_many_correlated_indicators(seed):
    random = np.random.default_rng(seed)
    rows, features = random.integers(4100, 6000), random.integers(48, 300)
    own = 10 ** -random.uniform(0.1, 3)
    X = own**0.5 * random.normal(size=(rows, features))
    X += (1 - own) ** 0.5 * random.normal(size=(rows, 1))
    X = (random.uniform() < X) * random.uniform(0.1, 1, features)
    slopes = [random.normal(size=features), np.ones(features), random.uniform(1, 2, features)]
    y = 3 + X @ slopes[seed % 3] + random.normal(size=rows) * random.choice([0, 0.1, 10])
    right = linbench.fit(X, y, backend="numpy", tol=1e-15).coef * X.std(axis=0)
    found = linbench.fit(X, y, backend="numba").coef * X.std(axis=0)
    assert (np.abs(found - right) <= GOAL * np.maximum(abs(right), 1e-3 * abs(right).max())).all()
