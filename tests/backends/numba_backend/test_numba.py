"""What is particular to the Numba backend: its layouts, threads and disk cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linbench
from linbench.backends import registry, thread_limit
from linbench.backends.data import Data
from linbench.backends.numba_backend import cache_files, ops
from linbench.backends.numba_backend.backend import NumbaBackend
from linbench.backends.solvers.catalog import SOLVERS

EPSILON = np.finfo(float).eps
NUMBA, NUMPY = registry.load("numba"), registry.load("numpy")
LAYOUTS = {
    "C": lambda x: x,
    "F": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "upside down": lambda x: x[::-1],
}
widths = st.one_of(st.integers(1, 40), st.sampled_from([47, 48, 63, 64, 65, 130, 257]))


def sample(rows, features, layout="C"):
    random = np.random.default_rng([rows, features])
    X = LAYOUTS[layout](random.normal(3, 2, (rows, features)))
    return X, X @ random.normal(size=features) + random.normal(size=rows)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.integers(1, 3000), widths, st.booleans(), st.integers(1, 3))
def test_passes_equal_numpys_at_any_shape(layout, rows, features, weighted, targets):
    X, y = sample(rows, features, layout)
    y = y[:, None] * np.arange(1, targets + 1)
    data = Data(X, y, np.linspace(0.1, 1, rows) if weighted else None)
    frame = NUMPY.guess_frame(data)
    assert_allclose(NUMBA.guess_frame(data), frame, rtol=0, atol=64 * EPSILON)
    gram = NUMPY.gram(data, frame, False)
    sizes = np.sqrt(np.outer(np.diag(gram), np.diag(gram)))
    for single, rounding in (False, EPSILON), (True, np.finfo("float32").eps):
        assert (np.abs(NUMBA.gram(data, frame, single) - gram) <= 16 * rounding * sizes).all()
    margins = [np.vstack([g[0], np.diag(g), g[-targets:]]) for g in (gram, sizes)]
    # numpy's margins are BLAS's running sums, whose rounding grows as the root of their length.
    for backend, roundings in (NUMBA, 16), (NUMPY, 16 + rows**0.5):
        errors = np.abs(backend.margins(data, frame) - margins[0])
        assert (errors <= roundings * EPSILON * margins[1]).all()
    vector = np.linspace(-1, 1, len(gram)), np.zeros(len(gram))
    right, bound = NUMPY.gram_product(data, frame, vector, True), EPSILON * sizes.sum(axis=1)
    plain, exact = (NUMBA.gram_product(data, frame, vector, exact) for exact in (False, True))
    assert (np.abs(plain[0] - right[0]) <= 16 * bound).all()
    assert (np.abs((exact[0] - right[0]) + (exact[1] - right[1])) <= rows * EPSILON * bound).all()


@pytest.mark.parametrize("solver", ["gd", "sgd", "cd"])
@given(st.integers(1, 3000), widths, st.booleans(), st.sampled_from(list(LAYOUTS)))
def test_epochs_equal_numpys_at_any_shape(solver, rows, features, intercept, layout):
    steps = {"epochs": 2, "learning_rate": 0.01 / features, "intercept": intercept}
    ours, right = (
        linbench.fit(*sample(rows, features, layout), solver, name, **steps).theta
        for name in ("numba", "numpy")
    )
    assert_allclose(ours, right, rtol=0, atol=(rows + features) * EPSILON * np.abs(right).max())


@pytest.mark.parametrize("features", [2, 9, 70])
@pytest.mark.parametrize("solver", ["direct", "gd"])
def test_threads_and_concurrent_callers_change_nothing_that_counts(solver, features):
    X, y = sample(1_500_001 // features, features)
    with thread_limit.at_most(1):
        alone = linbench.fit(X, y, solver, "numba")
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: linbench.fit(X, y, solver, "numba"), range(3)))
    assert all(np.array_equal(fit.theta, fits[0].theta) for fit in fits)
    assert_allclose(fits[0].theta, alone.theta, rtol=1e-11)
    assert_allclose(alone.coef, linbench.fit(X, y, backend="numpy").coef, rtol=0, atol=1e-8)


@pytest.mark.parametrize("solver", [name for name, one in SOLVERS.items() if one.iterative])
def test_every_solver_takes_numpys_steps_on_data_that_threads_share(solver):
    X, y = sample(50_000, 30)
    options = {"epochs": 4} | ({"batch_size": 5000} if solver == "sgd" else {})
    expected = linbench.fit(X, y, solver, "numpy", **options)
    # Several times, as the loop's own thread takes the share of a helper that is late.
    for _ in range(5):
        found = linbench.fit(X, y, solver, "numba", **options)
        bound = len(X) * EPSILON * np.abs(expected.theta).max()
        assert_allclose(found.theta, expected.theta, rtol=0, atol=bound)


@pytest.mark.parametrize("condition", [1, 30, 1e3, 1e6])
def test_a_float32_gram_matrix_costs_no_digits(condition):
    X, _ = sample(6000, 100)
    X[:, 1] = X[:, 0] + X[:, 1] / condition
    X = np.round(X * 2**30)
    theta = np.arange(101.0) - 19.5
    fit = linbench.fit(X, theta[0] * 2**30 + X @ theta[1:], backend="numba")
    assert_allclose(fit.theta / np.r_[2**30, np.ones(100)], theta, rtol=1e-11)


def test_a_float32_gram_matrix_leaves_the_balance_of_weights_and_ridge_exact():
    options = {"sample_weight": np.full(6000, 0.1), "l2": 1.0}
    ours, right = (
        linbench.fit(*sample(6000, 100), backend=name, **options) for name in ("numba", "numpy")
    )
    assert_allclose(ours.theta, right.theta, rtol=1e-11)


@given(st.integers(2, 1000), st.integers(1, 70), st.sampled_from([0.0, 0.3]), st.booleans())
def test_a_small_fit_in_one_call_equals_the_usual_one(rows, features, l2, weighted):
    X, y = sample(rows + 2 * features, features)
    data = Data(X, y[:, None], np.linspace(0.1, 1, len(y)) if weighted else None)
    at_once = NUMBA.solve_at_once(data, l2, 2e-16)
    right = linbench.fit(X, y, backend="numpy", l2=l2, sample_weight=data.weights, tol=1e-16)
    # Each may be a unit in the last place off. A ridge's term rounds for each slope too.
    floor = (1e-2 + l2 * features) * EPSILON * abs(right.theta).max()
    assert_allclose(at_once.theta, right.theta, rtol=3 * EPSILON, atol=floor)


def test_an_edit_to_shared_code_is_never_served_from_the_disk_cache(tmp_path):
    package = Path(linbench.__file__).parent
    shutil.copytree(package, tmp_path / "linbench", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import numpy as np
from linbench.backends import registry
from linbench.backends.solvers.direct.refinement import apply_correction
one, two = np.ones(1), np.ones(2)
print(registry.load("numba").compile(apply_correction)(two, 0 * two, one, 0.0, one, one)[0][1])
"""

    def run():
        env = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return float(subprocess.check_output([sys.executable, "-c", script], env=env))

    assert (run(), any((tmp_path / "cache").rglob("apply_correction-*"))) == (0.0, True)
    callee = tmp_path / "linbench" / "backends" / "numerics" / "double_double.py"
    callee.write_text(callee.read_text().replace("total = a + b", "total = a + b + 8"))
    assert run() != 0.0


def test_a_forked_child_can_use_threads_after_its_parent_has():
    script = """
import os, numpy as np, linbench
X = np.random.default_rng(0).normal(size=(200_000, 4))
def fit(): return linbench.fit(X[:, 1:], X[:, 0], "gd", "numba").theta.tolist()
before = fit()
if not os.fork():
    os._exit(0 if fit() == before else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 0


def test_an_edit_at_any_depth_changes_the_caches_name(tmp_path):
    callee = tmp_path / "solvers" / "methods" / "new" / "step.py"
    callee.parent.mkdir(parents=True)
    callee.write_text("RATE = 1")
    before = cache_files.source_digest(tmp_path)
    callee.write_text("RATE = 2")
    assert cache_files.source_digest(tmp_path) != before


def overstated_column_dot(design, column, residual):
    total = 0.0
    for row in range(design.rows):
        total += design.x[column, row] * residual[row]
    return 2 * total / design.rows


@pytest.mark.thorough
def test_a_subclass_can_replace_a_kernel_of_the_loop(monkeypatch):
    class Doubled(NumbaBackend):
        ops = ops.replaced(column_dot=overstated_column_dot)

    X, y = np.hsplit(np.random.default_rng(0).normal(size=(50, 4)), [3])
    right = linbench.fit(X, y, "cd", "numba", learning_rate=0.2, epochs=3).theta
    monkeypatch.setattr(registry, "load", lambda *_: Doubled())
    assert_allclose(linbench.fit(X, y, "cd", "numba", learning_rate=0.1, epochs=3).theta, right)
    with pytest.raises(TypeError, match="colum_dot"):
        ops.replaced(colum_dot=overstated_column_dot)
