"""The one contract, over every backend."""

from contextlib import nullcontext

import pytest

from linbench.backends import registry
from linbench.backends.numpy_backend import NumpyBackend
from linbench.bench import contract

SLOW_TO_START = "numba-loops", "triton", "dask"


@pytest.fixture(
    scope="module", params=[one for one in registry.names() if not registry.traits(one).on_request]
)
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


@pytest.mark.parametrize("check", contract.CHECKS)
def test_contract(backend, check):
    if backend in SLOW_TO_START and check.startswith(("momentum", "adam")):
        pytest.skip("its passes are gd's, and its rule is shared")
    contract.CHECKS[check](backend)


@pytest.mark.parametrize("check", ["gd_takes_the_textbook_steps", "gd_reaches_the_answer"])
def test_the_contract_catches_a_slightly_wrong_gradient(monkeypatch, check):
    right = NumpyBackend.gradient
    monkeypatch.setattr(
        NumpyBackend, "gradient", lambda self, x, theta, out: right(self, x, theta * 1.00001, out)
    )
    with pytest.raises(AssertionError):
        contract.CHECKS[check]("numpy")
