"""Every GPU backend on a real device. Run with: python tests/gpu tests"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
torch = pytest.importorskip("torch")

import linbench
from linbench.backends import registry
from linbench.backends.solvers.catalog import SOLVERS
from linbench.model.fitting import prepare

DEVICE = "cuda"
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"),
]
# What each dtype promises by default.
ACCURACY = {"float64": 1e-9, "float32": 1e-4}
each_dtype = pytest.mark.parametrize("dtype", ACCURACY)
on_pytorch = pytest.mark.parametrize("backend", ["torch", "triton"], indirect=True)
fills_the_gpu = pytest.mark.xdist_group("memory")
on_triton = pytest.mark.parametrize("backend", ["triton"], indirect=True)


@pytest.fixture(params=registry.gpu_backends())
def backend(request):
    """The options that choose a backend. One that is installed must find the device."""
    if reason := registry.missing(request.param):
        pytest.skip(reason)
    return {"backend": request.param, "device": DEVICE}


def problem(rows, features):
    random = np.random.default_rng(rows + features)
    X = random.normal(size=(rows, features)) * random.uniform(0.5, 2, features) + 1
    return X, X @ random.normal(size=features) + 3 + 0.1 * random.normal(size=rows)


def line_on_device(rows, features, dtype):
    """Small integers, which every dtype holds exactly, and the theta that made y of them."""
    needed = 6 * rows * (features + 2) * getattr(torch, dtype).itemsize
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < needed:
        pytest.skip(f"needs {needed / 2**30:.0f} GiB of free GPU memory")
    generator = torch.Generator(DEVICE).manual_seed(0)
    X = torch.empty((rows, features), dtype=getattr(torch, dtype), device=DEVICE)
    X.random_(0, 16, generator=generator)
    slopes = torch.arange(features, dtype=X.dtype, device=DEVICE) % 3 + 1
    return X, X @ slopes + 100, np.append(100, slopes.tolist())


def assert_close(found, expected, dtype="float64"):
    assert np.linalg.norm(found - expected) <= ACCURACY[dtype] * np.linalg.norm(expected)


def assert_matches_numpy(X, y, backend, **options):
    found = linbench.fit(X, y, **backend, **options)
    expected = linbench.fit(X, y, backend="numpy", **options)
    assert (found.status, found.epochs) == (expected.status, expected.epochs)
    assert [one.epoch for one in found.history] == [one.epoch for one in expected.history]
    assert_close(found.theta, expected.theta, options.get("dtype", "float64"))


@each_dtype
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_stops_where_the_cpu_does(backend, solver, dtype):
    # Near the optimum Adam amplifies rounding, and its count of epochs follows.
    options = {"tol": 1e-2} if solver == "adam" else {}
    assert_matches_numpy(*problem(1001, 5), backend, solver=solver, dtype=dtype, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "gd", "history": 3},
        {"solver": "gd", "stop_cost": 0.006},
        {"solver": "gd", "sample_weight": np.arange(1001) % 4},
        {"solver": "momentum", "intercept": False, "l2": 0.1},
        {"solver": "sgd", "epochs": 5, "batch_size": 1},
        {"solver": "sgd", "epochs": 5, "batch_size": 600},
        {"solver": "cd", "l1": 0.3},
        {"solver": "cd-gram", "positive": True},
        {"solver": "direct", "degree": 3, "sample_weight": np.arange(1001) % 4},
    ],
    ids=lambda options: "-".join([options["solver"], *list(options)[1:]]),
)
def test_options_mean_what_they_do_on_the_cpu(backend, options):
    assert_matches_numpy(*problem(1001, 5), backend, **options)


@on_triton
@each_dtype
@pytest.mark.parametrize("features", [1, 2, 10, 16, 30, 100, 1000, 1024, 1025, 3000])
def test_any_width(backend, features, dtype):
    X, y = problem(3 * features + 5001, features)
    steps = {"dtype": dtype, "epochs": 4, "learning_rate": 0.5 / features}
    assert_matches_numpy(X, y, backend, solver="gd", **steps)
    assert_matches_numpy(X, y, backend, solver="sgd", batch_size=700, **steps)
    for order in "CF":
        assert_matches_numpy(X.copy(order), y, backend, solver="direct", dtype=dtype)


def test_divergence_is_found_at_the_cpus_epoch(backend):
    epochs = []
    for where in backend, {"backend": "numpy"}:
        with pytest.raises(linbench.FitError, match="diverged") as caught:
            linbench.fit(*problem(1001, 5), "gd", learning_rate=2.02, epochs=10_000, **where)
        epochs.append(caught.value.fit.epochs)
    assert epochs[0] == epochs[1]


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"solver": "sgd"}, {"degree": 2}])
def test_data_on_the_device_stays_there_unchanged(backend, options, monkeypatch):
    X, y = problem(5001, 3)
    expected = linbench.fit(X, y, backend="numpy", **options)
    held = torch.tensor(X.T.copy(), device=DEVICE).T, torch.tensor(y, device=DEVICE)
    loaded = registry.load(backend["backend"], DEVICE)
    to_host, lengths = loaded.to_host, []
    with monkeypatch.context() as patch:
        patch.setattr(loaded, "to_host", lambda a: lengths.append(len(a)) or to_host(a))
        patch.setattr(linbench.model.inputs, "real_array", None)
        found = linbench.fit(*held, **backend, **options)
    assert 0 < max(lengths) < 100
    assert_close(found.theta, expected.theta)
    assert (held[0].cpu().numpy() == X).all()


@pytest.mark.parametrize("weights", [None, np.arange(1001) % 4], ids=["plain", "weights"])
def test_a_jax_array_on_the_device_keeps_its_digits(backend, weights):
    jax = pytest.importorskip("jax")
    X, y = problem(1001, 3)
    with jax.enable_x64(True):
        held = jax.device_put((X, y), jax.devices(DEVICE)[0])
    expected = linbench.fit(X, y, backend="numpy", sample_weight=weights)
    found = linbench.fit(*held, **backend, sample_weight=weights)
    np.testing.assert_allclose(found.theta, expected.theta, rtol=1e-11)


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("view", [np.s_[1:], np.s_[::2]], ids=["offset", "strided"])
def test_views_on_the_device_need_no_alignment(backend, library, view):
    X, y = problem(1001, 3)
    put = pytest.importorskip(library).asarray
    held = (put(a, device=DEVICE) if library == "torch" else put(a) for a in (X, y))
    found = linbench.fit(*(a[view] for a in held), **backend)
    assert_close(found.theta, linbench.fit(X[view], y[view], backend="numpy").theta)


@on_triton
@pytest.mark.parametrize(
    ("rows", "features", "options"),
    [
        (100_001, 5, {"solver": "sgd", "epochs": 4}),
        (9001, 40, {"solver": "sgd", "epochs": 4, "batch_size": 4000}),
        (3001, 700, {"solver": "cd-gram", "l1": 0.1}),
        (3001, 2100, {"solver": "cd-gram", "l2": 0.1, "epochs": 4}),
        (101, 8191, {"solver": "cg", "l2": 1.0, "epochs": 4}),
        (101, 8192, {"solver": "gd", "learning_rate": 1e-3, "epochs": 4}),
    ],
    ids=lambda value: value["solver"] if isinstance(value, dict) else str(value),
)
def test_long_sweeps_and_wide_steps(backend, rows, features, options):
    assert_matches_numpy(*problem(rows, features), backend, **options)


@on_triton
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "degree"), [(900, 9), (300_001, 6)])
def test_extra_precision_survives_the_compiler(backend, rows, degree, order):
    x = np.random.default_rng(0).integers(0, 21, rows)
    X = np.vander(x, degree + 1, increasing=True)[:, 1:].astype(float, order=order)
    found = linbench.fit(X, X.sum(1) + 1, **backend)
    np.testing.assert_allclose(found.theta, 1, rtol=5e-12)


def test_dependent_columns_share_their_slope(backend):
    x, z = np.arange(1.0, 5), [1, 0, 0, 1]
    fit = linbench.fit(np.column_stack([x, x, z]), [6, 5, 7, 12], **backend)
    assert fit.rank == 2
    assert_close(fit.theta, [1, 1, 1, 3])


def test_nan_is_named(backend):
    X, y = problem(5001, 3)
    X[4999, 2] = np.nan
    with pytest.raises(linbench.InputError, match="NaN at row 4999, column 2"):
        linbench.fit(torch.tensor(X, device=DEVICE), y, **backend)


@fills_the_gpu
@each_dtype
@pytest.mark.parametrize("solver", ["direct", "gd"])
def test_very_tall_data(backend, solver, dtype):
    X, y, theta = line_on_device(10**8, 2, dtype)
    assert_close(linbench.fit(X, y, solver, dtype=dtype, **backend).theta, theta, dtype)


@fills_the_gpu
def test_very_tall_dependent_columns(backend):
    X, y, _ = line_on_device(2 * 10**7, 2, "float64")
    assert_close(linbench.fit(X[:, [0, 1, 1]], y, **backend).theta, [100, 1, 1, 1])


@fills_the_gpu
@on_triton
@pytest.mark.parametrize("solver", ["direct", "gd"])
def test_more_than_2_to_the_31_elements(backend, solver):
    X, y, theta = line_on_device(2**31 // 100 + 10**6, 100, "float32")
    # The intercept would gather the error of a hundred slopes.
    fit = linbench.fit(X, y, solver, dtype="float32", **backend)
    assert_close(fit.coef, theta[1:], "float32")


@on_triton
@pytest.mark.parametrize("options", [{"solver": "direct"}, {"solver": "gd", "epochs": 5}])
def test_sums_are_the_same_every_time(backend, options):
    X, y = problem(300_001, 10)
    thetas = {
        linbench.fit(X, y, dtype="float32", **backend, **options).theta.tobytes() for _ in range(5)
    }
    assert len(thetas) == 1


@on_pytorch
@pytest.mark.parametrize("solver", ["direct", "gd", "cd"])
def test_the_callers_tf32_is_neither_used_nor_changed(backend, solver, request):
    X, y = problem(20_001, 63)
    expected = linbench.fit(X, y, solver, dtype="float32", **backend)
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    assert (linbench.fit(X, y, solver, dtype="float32", **backend).theta == expected.theta).all()
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@on_pytorch
def test_epochs_replay_one_graph(backend, monkeypatch):
    replay, graphs = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: graphs.append(g) or replay(g))
    prepared = prepare(*problem(1001, 5), solver="gd", epochs=100, **backend)
    assert (prepared.solve().theta == prepared.solve().theta).all()
    assert len(graphs) > 190
    assert len(set(graphs)) == 1


@on_pytorch
def test_repeated_fits_hold_no_memory(backend):
    X, y = problem(100_001, 5)
    held = []
    for _ in range(20):
        linbench.fit(X, y, "cd", **backend)
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= max(held[:3])


def test_fits_in_several_threads(backend):
    X, y = problem(1001, 5)
    expected = linbench.fit(X, y, "gd", **backend).theta
    with ThreadPoolExecutor(3) as pool:
        thetas = pool.map(lambda k: linbench.fit(X, k * y, "gd", **backend).theta / k, range(1, 7))
    for theta in thetas:
        assert_close(theta, expected)


@on_pytorch
def test_running_out_of_memory_is_a_memory_error(backend):
    X, y = problem(10**6, 20)
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**26) / total)
    try:
        with pytest.raises(MemoryError, match="out of memory on cuda"):
            linbench.fit(X, y, **backend)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_matches_numpy(X, y, backend)


@pytest.fixture
def from_checkout(cli):
    home = str(Path(linbench.__file__).parents[1])
    return lambda *arguments: cli(*arguments, env={"PYTHONPATH": home})


def test_a_session_holds_gpu_and_cpu_cells(from_checkout, tmp_path):
    names = ["numpy", *(name for name in registry.gpu_backends() if not registry.missing(name))]
    done = from_checkout(
        *("run", "--backends", ",".join(names), "--device", DEVICE, "--sizes", "20000x10"),
        *("--processes", 1, "--no-report", "--out", "session"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    # Not `linbench.load`, whose libraries a GPU machine need not have.
    cells = json.loads((tmp_path / "session" / "session.json").read_text())["cells"]
    on_gpu = [cell for cell in cells if cell["device"] != "cpu" and cell["mode"] == "epochs"]
    assert {cell["status"] for cell in cells} == {"ok"}
    assert {cell["backend"] for cell in on_gpu} == set(names[1:])
    assert all(cell["transfer_seconds"] > 0 for cell in on_gpu)
    # JAX knows a cell's peak only if it is the highest so far.
    assert {cell["backend"] for cell in cells if cell["peak_device_bytes"]} == set(names[1:])
