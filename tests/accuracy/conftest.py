import numpy as np
import pytest

import linbench
from linbench.backends import registry
from linbench.bench.check import judge
from linbench.bench.check.problem import Problem

CPU_BACKENDS = ["python", "numpy", "numba", "jax", "torch"]
GPU_BACKENDS = [
    pytest.param(f"{name}:cuda", marks=pytest.mark.gpu) for name in ("jax", "torch", "triton")
]


@pytest.fixture(scope="session", params=CPU_BACKENDS + GPU_BACKENDS)
def place(request):
    """The options `backend` and `device`, for each backend that can run here."""
    backend, _, device = request.param.partition(":")
    try:
        registry.load(backend, device or "cpu")
    except linbench.InputError as error:
        pytest.skip(str(error))
    return {"backend": backend, "device": device or "cpu"}


@pytest.fixture(scope="session")
def assert_exact(place):
    """Fits with the default solver, and demands 11 digits of the rational answer."""

    def check(X, y, **options):
        problem = Problem("", np.asarray(X), np.asarray(y), options=options)
        fit = linbench.fit(X, y, **options, **place)
        assert not judge.to_all_digits(problem, fit.theta).fault
        assert fit.rank == (None if "l2" in options else problem.solution.rank)

    return check
