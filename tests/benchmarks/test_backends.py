"""Backends by size, for `pytest tests/benchmarks --benchmark-enable`. Every theta is checked."""

from functools import cache

import pytest

import linbench
from linbench.backends import registry
from linbench.bench.oracle import reference
from linbench.bench.run import workloads
from linbench.bench.run.datasets import Synthetic
from linbench.bench.run.settings import CPU_BACKENDS
from linbench.model.fitting import prepare

SIZES = [(100, 2), (10_000, 10), (1_000_000, 10)]
pytestmark = [
    pytest.mark.parametrize("backend", CPU_BACKENDS),
    pytest.mark.parametrize("size", SIZES, ids="{0[0]}x{0[1]}".format),
]


@cache
def problem(size):
    data = Synthetic(*size, noise=0.5, condition=1.5, seed=0)
    X, y = data.part(0, data.rows, "float64")
    return data, X, y, reference.solve(X, y)


@pytest.fixture(autouse=True)
def affordable(pytestconfig, backend, size):
    if reason := registry.missing(backend):
        pytest.skip(reason)
    if backend == "python" and size == SIZES[-1]:
        pytest.skip("pure Python would take minutes")
    if not pytestconfig.getoption("benchmark_enable") and size != SIZES[0]:
        pytest.skip("the larger sizes run with --benchmark-enable")


def measure(benchmark, group, solve, task):
    """A Fit's theta is a host array, so `solve` returns only when the device is done."""
    fits = [solve()]  # compiles
    benchmark.group = group
    benchmark(lambda: fits.append(solve()))
    assert max(task.target.error(fit.theta) for fit in fits) <= task.target.tolerance


def test_fixed_epochs(benchmark, backend, size):
    data, X, y, answer = problem(size)
    task = workloads.fixed_work(data, answer, "gd", "float64")
    solve = prepare(X, y, backend=backend, **task.options).solve
    measure(benchmark, f"gd, {task.options['epochs']} epochs, {size}", solve, task)


@pytest.mark.parametrize("solver", ["gd", "direct"])
def test_to_convergence(benchmark, backend, size, solver):
    _, X, y, answer = problem(size)
    task = workloads.to_convergence(answer, solver, "float64")
    options = task.options | {"backend": backend}
    measure(benchmark, f"{solver}, converged, {size}", lambda: linbench.fit(X, y, **options), task)
