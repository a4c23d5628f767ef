import numpy as np
import pytest

import linbench
from linbench.backends import registry
from linbench.bench.check import judge
from linbench.bench.check.problem import KnownProblem

PLACES = ["python", "numpy", "numba", "jax", "torch"]
# Without a GPU these would add hundreds of skips; the check's own GPU test skips for them all.
if any(device.startswith("cuda") for device in registry.describe("torch").devices):
    PLACES += [
        pytest.param(f"{name}:cuda", marks=pytest.mark.gpu) for name in registry.gpu_backends()
    ]


@pytest.fixture(scope="session", params=PLACES)
def place(request):
    """The options `backend` and `device`, for each backend that is installed."""
    backend, _, device = request.param.partition(":")
    if reason := registry.missing(backend):
        pytest.skip(reason)
    return {"backend": backend, "device": device or "cpu"}


@pytest.fixture(scope="session")
def assert_exact(place):
    """Fits with the default solver, and demands 11 digits of the rational answer."""

    def check(X, y, **options):
        problem = KnownProblem("", np.asarray(X), np.asarray(y), options=options)
        fit = linbench.fit(X, y, **options, **place)
        assert not judge.to_all_digits(problem, fit.theta).fault
        assert fit.rank == (None if "l2" in options else problem.solution.rank)

    return check
