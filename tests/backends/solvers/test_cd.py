"""Coordinate descent carries its residual, and passes over columns that cannot move."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.backends import registry
from linbench.backends.numpy_backend import NumpyBackend
from linbench.model.fitting import prepare

EPSILON = np.finfo(float).eps


def sample(rows, features, correlation=0.9):
    random = np.random.default_rng([rows, features])
    X = random.standard_normal((rows, features))
    for column in range(1, features):
        X[:, column] += correlation * X[:, column - 1]
    slopes = random.uniform(0.2, 2, features) * (np.arange(features) % 9 == 4)
    return X * random.uniform(0.5, 2, features) + 1, X @ slopes + random.standard_normal(rows)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize(
    "options",
    [{"l1": 0.1}, {"positive": True}, {"l1": 0.1, "l2": 0.3}, {"l1": 0.2, "standardize": False}],
    ids=str,
)
def test_passing_over_columns_changes_no_step(backend, options):
    """`cd-gram` looks at every slope. Threads share these rows."""
    X, y = sample(4099, 30)
    ours, right = (
        np.array(
            [
                s.theta
                for s in linbench.fit(X, y, solver, name, epochs=40, history=1, **options).history
            ]
        )
        for solver, name in (("cd", backend), ("cd-gram", "numpy"))
    )
    assert ((right[2:-1] == 0) & (right[3:] != 0)).any(), "a coefficient must leave zero late"
    assert_allclose(ours, right, rtol=0, atol=len(y) * EPSILON * np.abs(right).max())


def test_columns_held_at_zero_are_seldom_read(monkeypatch):
    reads = []

    class Counting(NumpyBackend):
        def column_dot(self, design, column, residual):
            reads.append(column)
            return super().column_dot(design, column, residual)

    monkeypatch.setattr(registry, "load", lambda *_: Counting())
    fit = linbench.fit(*sample(500, 60, 0.3), "cd", "numpy", l1=0.2, epochs=50)
    assert 0 < len(reads) < 2 * 50 * np.count_nonzero(fit.theta) < 50 * 30


@pytest.mark.parametrize("max_epochs", [1, 5])
def test_the_last_epoch_is_judged_by_its_true_gradient(max_epochs):
    """Orthogonal columns need one epoch, which the slopes met on the way do not show."""
    X = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    fit = linbench.fit(X, 1 + X @ [2, 3], "cd", "numpy", max_epochs=max_epochs)
    assert (fit.status, fit.theta.tolist()) == ("converged", pytest.approx([1, 2, 3]))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("share", [0.1, 0.95])
def test_the_curvature_of_some_columns_needs_no_whole_gram_matrix(backend, intercept, share):
    X, y = sample(4200, 150, 0.3)
    options = {"l1": 0.1, "l2": 0.01, "intercept": intercept, "standardize": intercept}
    options |= {"backend": backend, "sample_weight": np.linspace(1, 2, len(y))}
    part, whole = (prepare(X, y, solver=s, **options)._descent.problem for s in ("cd", "cd-gram"))
    assert (part.moments.complete, whole.moments.complete) == (False, True)
    columns = np.random.default_rng(0).random(part.size) < share
    columns[0] = True
    right = whole.hessian(columns)
    assert_allclose(part.hessian(columns), right, rtol=0, atol=len(y) * EPSILON * right.max())
    least = whole.plain_least_curvature(columns)
    assert least / 2 <= part.plain_least_curvature(columns) <= least * (1 + 1e-9)
