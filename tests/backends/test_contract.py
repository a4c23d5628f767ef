"""The one contract, over every backend."""

from contextlib import nullcontext

import pytest

from linbench.backends import registry
from linbench.backends.numpy_backend import NumpyBackend
from linbench.bench import contract

NAMES = [name for name in registry.names() if not registry.traits(name).on_request]
FIRST = [check for check in contract.CHECKS if check.startswith(("gd_", "direct_"))]
# Their kernels for the other solvers take minutes to compile or to interpret.
SLOW = "numba", "numba-loops", "triton", "dask"


@pytest.fixture(scope="module")
def backend(request):
    if reason := registry.missing(request.param):
        pytest.skip(reason)
    if not any(one.startswith("cpu") for one in registry.describe(request.param).devices):
        pytest.skip("runs on the GPU here; see the tests marked gpu")
    cluster = nullcontext()
    if request.param == "dask":
        from linbench.backends.cluster import connect

        cluster = connect()
    with cluster:
        yield request.param


@pytest.mark.parametrize("check", FIRST)
@pytest.mark.parametrize("backend", NAMES, indirect=True)
def test_contract(backend, check):
    contract.CHECKS[check](backend)


@pytest.mark.parametrize("check", [check for check in contract.CHECKS if check not in FIRST])
@pytest.mark.parametrize(
    "backend",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name in SLOW)) for name in NAMES],
    indirect=True,
)
def test_contract_of_the_other_solvers(backend, check):
    contract.CHECKS[check](backend)


@pytest.mark.parametrize("check", ["gd_takes_the_textbook_steps", "gd_reaches_the_answer"])
def test_the_contract_catches_a_slightly_wrong_gradient(monkeypatch, check):
    right = NumpyBackend.gradient
    monkeypatch.setattr(
        NumpyBackend, "gradient", lambda self, x, theta, out: right(self, x, theta * 1.00001, out)
    )
    with pytest.raises(AssertionError):
        contract.CHECKS[check]("numpy")
