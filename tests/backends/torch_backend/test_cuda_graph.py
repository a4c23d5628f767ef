"""The loop that PyTorch and Triton use on a GPU, run on the CPU with a stand-in for CUDA graphs."""

import gc
import os
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")

from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

import linbench
from linbench.backends import registry
from linbench.backends.torch_backend import backend as torch_backend
from linbench.backends.torch_backend import cuda_graph
from linbench.model.fitting import prepare

aten = torch.ops.aten
SOLVERS = ["gd", "sgd", "momentum", "adam", "cd", "cd-gram"]
FUSED = {"gd": 4, "momentum": 4, "adam": 4, "cg": 4, "sgd": 4, "cd-gram": 1}  # launches
INTERPRETED = find_spec("triton") is not None and os.environ.get("TRITON_INTERPRET") == "1"


class Tape(TorchDispatchMode):
    """Does what a CUDA graph does: it records operations on fixed memory with their numbers built
    in, changes nothing until it is replayed, and refuses any exchange with the host."""

    recording, refuses_the_host = None, True

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.replays, self.launches = [], [], 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        reads_back = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if func is aten.index.Tensor:
            assert all(index.dtype == torch.int64 and index.ndim for index in args[1])
        else:
            assert not reads_back & set(func.tags), f"{func} waits for the device"
        if self.refuses_the_host:
            assert func is not aten.lift_fresh.default, "a tensor is sent from the host"
        self.launches += not func.is_view and "empty" not in func.__name__
        if torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            target = kwargs.get("out", args[0])
            self.overwritten.append((target, target.clone()))
        result = func(*args, **kwargs)
        if func._schema.is_mutable:
            self.calls.append(lambda: func(*args, **kwargs))
        elif not func.is_view:
            memory = result.detach()  # `result` itself may yet change its shape
            self.calls.append(lambda: memory.copy_(func(*args, **kwargs)))
        return result

    def record(self, step):
        Tape.recording = self
        try:
            with self:
                step()
        finally:
            Tape.recording = None
        with torch.no_grad():
            for target, before in reversed(self.overwritten):
                target.copy_(before)
        return self.replay

    def replay(self):
        self.replays += 1
        with torch.no_grad():
            for call in self.calls:
                call()


def record_launches(monkeypatch):
    from triton.runtime.interpreter import GridExecutor

    launch = GridExecutor.__call__

    @_disable_current_modes()
    def recorded(*args, **kwargs):
        if tape := Tape.recording:
            tape.launches += 1
            tape.calls.append(lambda: launch(*args, **kwargs))
            tape.overwritten += [(a, a.clone()) for a in args if isinstance(a, torch.Tensor)]
        launch(*args, **kwargs)

    monkeypatch.setattr(GridExecutor, "__call__", recorded)


@pytest.fixture
def go_resident(monkeypatch):
    """Later fits run as on a GPU. Returns the list of the graphs that they capture."""

    def switch(name, graphs=True):
        tapes, backend = [], type(registry.load(name))()
        backend.resident = True

        def captured(step):
            tapes.append(Tape())
            return tapes[-1].record(step)

        monkeypatch.setattr(registry, "load", lambda *_: backend)
        monkeypatch.setattr(cuda_graph, "_has_graphs", lambda *_: graphs)
        monkeypatch.setattr(cuda_graph, "_captured", captured)
        if name == "triton":
            record_launches(monkeypatch)
        return tapes

    return switch


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 3)) @ (np.eye(3) + 0.1) + 2
    return X, X @ [2.0, -1.0, 0.0] + 3 + 0.1 * random.normal(size=50)


def outcome(rows, **options):
    if options["solver"] == "sgd":
        options = {"batch_size": 20} | options
    try:
        return linbench.fit(*rows, **options)
    except linbench.FitError as error:
        return error.fit


def assert_same(found, expected, dtype="float64"):
    assert (found.status, found.epochs) == (expected.status, expected.epochs)
    assert [one.epoch for one in found.history] == [one.epoch for one in expected.history]
    # The two loops differ by a rounding or so in each epoch's rate.
    close = {"rtol": 0, "atol": 4 * (found.epochs + 1) * np.finfo(dtype).eps}
    size = np.abs(expected.theta).max()
    np.testing.assert_allclose(found.theta / size, expected.theta / size, **close)
    for one, other in zip(found.history, expected.history, strict=True):
        np.testing.assert_allclose(one.theta / size, other.theta / size, **close)
        np.testing.assert_allclose(one.cost / size**2, other.cost / size**2, **close)


RUNS = {
    "converge": ({"tol": 1e-3}, "converged"),
    "float32": ({"tol": 1e-3, "dtype": "float32"}, "converged"),
    "epochs": ({"epochs": 7}, "stopped"),
    "history": ({"epochs": 8, "history": 3}, "stopped"),
    "stop_cost": ({"stop_cost": 0.007}, "stopped"),
    "gives up": ({"tol": 1e-12, "max_epochs": 5}, "unconverged"),
    "ridge": ({"epochs": 5, "l2": 0.3}, "stopped"),
}


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_replayed_step_takes_the_ordinary_loops_path(go_resident, rows, solver, run):
    options, status = RUNS[run]
    options = {"solver": solver, "backend": "torch"} | options
    expected = outcome(rows, **options)
    tapes = go_resident("torch")
    assert_same(outcome(rows, **options), expected, options.get("dtype", "float64"))
    assert expected.status == status
    assert len(tapes) == (expected.epochs > 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_masking_alone_takes_the_same_path(go_resident, rows, solver):
    options = {"solver": solver, "backend": "torch", "tol": 1e-3, "history": 4}
    expected = outcome(rows, **options)
    tapes = go_resident("torch", graphs=False)
    assert_same(outcome(rows, **options), expected)
    assert not tapes


@pytest.mark.skipif(not INTERPRETED, reason="needs Triton's interpreter")
@pytest.mark.parametrize(
    "options",
    [
        {"tol": 1e-9, "max_epochs": 4},
        {"tol": 0.1, "dtype": "float32"},
        {"epochs": 5, "l2": 0.3, "history": 2},
    ],
    ids=["gives up", "float32", "ridge"],
)
@pytest.mark.parametrize("solver", FUSED)
def test_a_fused_epoch_is_the_shared_one_in_few_launches(go_resident, rows, solver, options):
    options = {"solver": solver, "backend": "triton"} | options
    expected = outcome(rows, **options)
    tapes = go_resident("triton")
    assert_same(outcome(rows, **options), expected, options.get("dtype", "float64"))
    assert [tape.launches for tape in tapes] == [FUSED[solver]] * (expected.epochs > 2)


@pytest.mark.skipif(not INTERPRETED, reason="needs Triton's interpreter")
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "gd", "l1": 0.05, "epochs": 12},
        {"solver": "gd", "learning_rate": 1e300},
        {"solver": "gd", "stop_cost": 0.007},
        {"solver": "cd-gram", "l1": 0.05},
        {"solver": "cd-gram", "positive": True},
        {"solver": "adam", "momentum": 0.0, "epochs": 3},
        {"solver": "sgd", "batch_size": 7, "epochs": 3},
    ],
    ids=lambda options: "-".join([options["solver"], list(options)[1]]),
)
def test_a_fused_epoch_keeps_zeros_and_endings(go_resident, rows, options, monkeypatch):
    expected = outcome(rows, backend="triton", **options)
    monkeypatch.setattr(cuda_graph, "MOST_STEPS_IN_GRAPH", 2)
    tapes = go_resident("triton")
    found = outcome(rows, backend="triton", **options)
    assert_same(found, expected)
    assert ((found.coef == 0) == (expected.coef == 0)).all()
    assert [tape.launches for tape in tapes] == [FUSED[options["solver"]]] * (found.epochs > 2)


@pytest.mark.skipif(not INTERPRETED, reason="needs Triton's interpreter")
def test_a_small_direct_fit_takes_two_kernels_and_little_else(go_resident, monkeypatch):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(1000, 11)), [10])
    go_resident("triton")
    monkeypatch.setattr(Tape, "recording", tape := Tape())
    monkeypatch.setattr(Tape, "refuses_the_host", False)
    with tape:
        linbench.fit(X, y, backend="triton")
    assert tape.launches <= 4


@pytest.mark.parametrize("penalty", [{"l1": 0.05}, {"positive": True}])
@pytest.mark.parametrize("solver", ["gd", "cd", "cd-gram"])
def test_sparse_fits_keep_their_zeros_and_epochs(go_resident, rows, solver, penalty):
    options = {"solver": solver, "backend": "torch"} | penalty
    expected = outcome(rows, **options)
    go_resident("torch")
    found = outcome(rows, **options)
    assert_same(found, expected)
    assert (expected.coef == 0).any()
    assert ((found.coef == 0) == (expected.coef == 0)).all()


@pytest.mark.parametrize("limit", [{}, {"epochs": 200}])
@pytest.mark.parametrize(
    ("solver", "rate"), [("gd", 1.6), ("sgd", 2.0), ("momentum", 3.2), ("cd", 2.1), ("gd", 1e300)]
)
def test_divergence_is_reported_at_its_own_epoch(go_resident, rows, solver, rate, limit):
    options = {"solver": solver, "backend": "torch", "learning_rate": rate} | limit
    expected = outcome(rows, **options)
    go_resident("torch")
    assert_same(outcome(rows, **options), expected)
    assert expected.status == "diverged"


def test_the_host_waits_between_bursts_only(go_resident, rows, monkeypatch):
    go_resident("torch")
    prepared, waits = prepare(*rows, solver="gd", backend="torch", epochs=200), []
    monkeypatch.setattr(torch.Tensor, "__bool__", lambda self: waits.append(1) or self.item())
    assert prepared.solve().epochs == 200
    assert len(waits) == 2


def test_a_graph_serves_each_solve_of_its_own_fit_only(go_resident, rows):
    X, y = rows
    expected = [linbench.fit(X, sign * y, "gd", "torch") for sign in (1, -1)]
    tapes = go_resident("torch")
    fits = [prepare(X, sign * y, solver="gd", backend="torch") for sign in (1, -1)]
    for which in (0, 0, 1, 0):
        assert_same(fits[which].solve(), expected[which])
    assert len(tapes) == 3


def test_the_loops_memory_goes_with_the_fit(go_resident, rows):
    go_resident("torch", graphs=False)
    prepared = prepare(*rows, solver="cd", backend="torch")
    prepared.solve()
    (loop,) = map(weakref.ref, cuda_graph._this_thread.loop.values())
    del prepared
    gc.collect()
    assert loop() is None


@pytest.mark.parametrize(
    "step", [lambda t: bool(t > 0), lambda t: t[t[0].long()], lambda t: t + torch.tensor(1.0)]
)
def test_the_stand_in_refuses_what_a_graph_would(step):
    values = torch.zeros(1)
    with pytest.raises(AssertionError):
        Tape().record(lambda: step(values))


def test_graphs_are_captured_and_destroyed_one_at_a_time(monkeypatch):
    busy, overlaps = [], []

    class Graph:
        def capture_begin(self, **_):
            overlaps.append(len(busy))
            busy.append(1)
            time.sleep(0.002)

        def capture_end(self):
            busy.pop()

        def __del__(self):
            self.capture_begin()
            self.capture_end()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: bool(cuda_graph._Graph(lambda: None)), range(20)))
    assert overlaps == [0] * 40


@pytest.mark.parametrize("holder", [torch.backends, torch.backends.cuda.matmul])
def test_tf32_is_off_until_the_last_fit_ends_and_then_as_the_caller_left_it(holder):
    matmul, guard = torch.backends.cuda.matmul, torch_backend._GPU_PRECISION
    holder.fp32_precision = "tf32"
    try:
        with guard:
            with guard:
                assert matmul.fp32_precision == "ieee"
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        holder.fp32_precision = "none"
    assert matmul.fp32_precision == "none"


@pytest.mark.parametrize("options", [{}, {"l2": 0.1, "history": 2}, {"epochs": 30}], ids=str)
@pytest.mark.parametrize("name", ["torch", "triton"] if INTERPRETED else ["torch"])
def test_conjugate_gradients_can_be_replayed(go_resident, name, options):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(50, 9)), [8])
    expected = outcome((X, y), solver="cg", backend=name, **options)
    tapes = go_resident(name)
    assert_same(outcome((X, y), solver="cg", backend=name, **options), expected)
    assert tapes[0].replays
