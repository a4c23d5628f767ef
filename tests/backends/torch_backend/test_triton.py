"""The real kernels, run by Triton's interpreter and compiled for an H100."""

import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
pytest.importorskip("triton")

import linbench
from linbench.backends import registry
from linbench.backends.data import Data, Frame, Layout
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.torch_backend import (
    triton_gradient,
    triton_gram,
    triton_product,
)

interpreted = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") != "1", reason="needs TRITON_INTERPRET=1; see tests/gpu"
)
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
DTYPES = ["float64", "float32"]


def problem(rows, features):
    random = np.random.default_rng(rows + features)
    X = random.normal(size=(rows, features)) * random.uniform(0.5, 2, features) + 1
    return X, X @ random.normal(size=features) + 3 + 0.1 * random.normal(size=rows)


def assert_matches_numpy(X, y, **options):
    found, expected = (linbench.fit(X, y, backend=name, **options) for name in ("triton", "numpy"))
    assert (found.status, found.epochs, found.rank) == (
        expected.status,
        expected.epochs,
        expected.rank,
    )
    # Sums in another order differ by a few roundings in each epoch, and the intercept gathers
    # every slope's. Without centring, the condition number is about the number of features.
    roundings = 8 * (found.epochs + 1) * len(found.theta)
    allowed = roundings * np.finfo(options.get("dtype", "float64")).eps * abs(expected.theta).max()
    np.testing.assert_allclose(found.theta, expected.theta, rtol=0, atol=allowed)


@pytest.fixture
def small_tiles(monkeypatch):
    """Little data then takes many tiles, programs and blocks, and five columns are too wide."""
    monkeypatch.setattr(triton_gradient, "WIDEST_TILE", 4)
    monkeypatch.setattr(triton_gradient, "TILE_BYTES", 512)
    monkeypatch.setattr(triton_gradient, "MOST_TILES_PER_PROGRAM", 2)
    monkeypatch.setattr(triton_gradient, "_PARTS_AT_ONCE", 2)


@interpreted
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_converges_as_numpy_does(solver, dtype):
    options = {"sgd": {"batch_size": 40, "tol": 1e-2}, "adam": {"tol": 0.1}}.get(solver, {})
    assert_matches_numpy(*problem(101, 3), solver=solver, dtype=dtype, **options)


@interpreted
@pytest.mark.parametrize("features", [3, 9], ids=["one-tile", "too-wide"])
@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "float32", "intercept": False},
        {"sample_weight": np.arange(71) % 4},
        {"standardize": False, "l2": 0.1, "start": "random"},
    ],
    ids=["plain", "no-intercept", "weights", "raw"],
)
def test_steps_match_numpy_across_tiles(small_tiles, solver, features, options):
    batches = {"batch_size": 37} if solver == "sgd" else {}
    assert_matches_numpy(*problem(71, features), solver=solver, epochs=2, **batches, **options)


@interpreted
@pytest.mark.parametrize(
    "options",
    [{"degree": 3}, {"sample_weight": np.arange(301) % 4}, {"intercept": False}, {"l2": 0.5}],
    ids=lambda options: next(iter(options)),
)
def test_direct_matches_numpy(options):
    assert_matches_numpy(*problem(301, 2), solver="direct", **options)


def unframed(backend, X, y, intercept, dtype):
    ones, zeros = np.ones(X.shape[1] + 1), np.zeros(X.shape[1] + 1)
    layout = Layout("whole", Frame(ones, zeros), zeros, ones, 1.0, intercept, dtype)
    return backend.design(backend.hold(Data(X, y[:, None])), layout)


@interpreted
@given(
    rows=st.sampled_from([1, 2, 3, 15, 16, 17, 33]),
    features=st.sampled_from([1, 2, 7, 16, 100, 1023, 1024, 1025, 2049]),
    intercept=st.booleans(),
    dtype=st.sampled_from(DTYPES),
)
def test_the_gradient_of_small_integers_is_exact(rows, features, intercept, dtype):
    backend, random = registry.load("triton"), np.random.default_rng(rows)
    X, y = random.integers(-2, 3, (rows, features)), random.integers(-9, 10, rows)
    theta = random.integers(-2, 3, features + intercept)
    design = unframed(backend, X, y, intercept, dtype)
    gradient, loss = backend.gradient(design, backend.vector(theta, dtype), None)
    full = np.column_stack([np.ones(rows), X]) if intercept else X
    residual = full @ theta - y
    assert design.x.shape[1] == features
    assert (gradient.numpy() == (residual @ full / rows).astype(dtype)).all()
    assert loss == residual @ residual / rows / 2


@interpreted
def test_float32_sums_do_not_drift_with_height(monkeypatch):
    monkeypatch.setattr(triton_gradient, "TILE_BYTES", 16)
    monkeypatch.setattr(triton_gradient, "MOST_TILES_PER_PROGRAM", 4)
    backend, value = registry.load("triton"), np.float32(0.1)
    # Equal terms round the same way each time, which is the worst case for a running sum.
    design = unframed(backend, np.ones((1200, 1)), np.full(1200, -value), False, "float32")
    gradient = backend.gradient(design, torch.zeros(1), None)[0]
    assert abs(gradient.item() - value) <= np.spacing(value)


@interpreted
@pytest.mark.parametrize(("rows", "tile_rows"), [(3 * 10**9, 1024), (10**8, 2), (5, 1)])
def test_no_accumulator_takes_more_than_its_share(rows, tile_rows):
    tiles = -(-rows // tile_rows)
    programs = triton_gradient._programs(tiles, 132)
    assert programs <= tiles <= programs * triton_gradient.MOST_TILES_PER_PROGRAM


VIEWS = {
    "rows": lambda a: a,
    "columns": lambda a: a.T.contiguous().T,
    "strided": lambda a: a.repeat_interleave(2, 0).repeat_interleave(3, 1)[1::2, 1::3],
    "repeated": lambda a: a[:1].expand(a.shape),
    "float32": lambda a: a.float(),
    "bfloat16": lambda a: a.bfloat16(),
    "integers": lambda a: a.int(),
    "negated": lambda a: torch.complex(a, -a).conj().imag,
}


@interpreted
@pytest.mark.parametrize(
    ("view", "features", "single"),
    [(view, 3, False) for view in VIEWS]
    + [("rows", 13, True), ("columns", 14, False), ("rows", 61, False), ("strided", 62, True)],
)
def test_the_gram_matrix_of_small_integers_is_exact(monkeypatch, view, features, single):
    monkeypatch.setattr(triton_gram, "RUN_TERMS", max(s.terms for s in triton_gram.SHAPES.values()))
    monkeypatch.setattr(triton_product, "TILE", 64)
    monkeypatch.setattr(triton_product, "WIDEST", 64)
    backend, random = registry.load("triton"), np.random.default_rng(features)
    values = VIEWS[view](torch.tensor(random.integers(-9, 10, (70, features + 2)) * 1.0))
    roots, low = random.integers(1, 4, 70), random.integers(-1, 2, (70, features)) / 2
    frame = Frame(2.0 ** random.integers(-1, 2, features + 2), random.integers(0, 3, features + 2))
    data = backend.hold(Data(values[:, :features], values[:, features:], roots**2.0, low))
    columns = np.array(values.tolist()) + np.pad(low, ((0, 0), (0, 2)))
    z = np.column_stack([np.ones(70), columns * frame.scale - frame.shift]) * roots[:, None]
    assert (backend.gram(data, frame, single) == z.T @ z).all()
    vector = random.integers(-2, 3, features + 3) * 1.0
    for exact in False, True:
        product = backend.gram_product(data, frame, (vector, 0 * vector), exact)
        assert (sum(product) == z.T @ z @ vector).all()


@interpreted
@given(seed=st.integers(0, 99), features=st.sampled_from([1, 5, 40]), extras=st.booleans())
def test_the_exact_product_has_thirty_digits(seed, features, extras):
    backend, random = registry.load("triton"), np.random.default_rng(seed)
    values = random.normal(size=(37, features + 1)) * 10.0 ** random.integers(-4, 4, features + 1)
    weights = random.uniform(0.1, 1, 37) if extras else np.ones(37)
    low = values[:, :-1] * random.normal(size=(37, features)) * 1e-17 * extras
    frame = Frame(2.0 ** random.integers(-3, 3, features + 1), random.normal(size=features + 1))
    vector = random.normal(size=(2, features + 2)) * [[1], [1e-17]]
    data = Data(values[:, :-1], values[:, -1:], *((weights, low) if extras else ()))
    found = backend.gram_product(backend.hold(data), frame, vector, True)
    exact = np.frompyfunc(Fraction, 1, 1)
    z = (exact(values) + exact(np.pad(low, ((0, 0), (0, 1))))) * exact(frame.scale)
    z = np.column_stack([exact(np.ones(37)), z - exact(frame.shift)])
    expected = z.T @ (exact(weights) * (z @ exact(vector).sum(0)))
    terms = abs(z.T) @ (abs(z) @ abs(vector[0]))
    assert (abs(exact(np.array(found)).sum(0) - expected) <= 16 * 2.0**-106 * terms).all()


@interpreted
def test_offsets_go_past_32_bits(tmp_path):
    """A few rows or columns, far apart in a file that is almost all holes."""
    file = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=3 * 2**30 + 8)
    (tmp_path / "sparse").unlink()
    for strides in (2**30 + 1, 1), (1, 2**30 + 1):
        values = torch.from_numpy(file).as_strided((4, 4), strides)
        values.copy_(torch.arange(16.0).reshape(4, 4))
        data, frame = Data(values[:, :3], values[:, 3:]), Frame(np.ones(4), np.zeros(4))
        z = np.column_stack([np.ones(4), np.arange(16.0).reshape(4, 4)])
        assert (registry.load("triton").gram(data, frame, False) == z.T @ z).all()
    # A batch that starts 2**31 rows in.
    x = torch.from_numpy(file)
    x[2**31 : 2**31 + 2] = torch.tensor([2.0, 4.0])
    tiles, batch = triton_gradient.DeviceTiles(x, x, 2, False), torch.tensor(2.0**30)
    gradient, _ = triton_gradient.mean_gradient(tiles, torch.zeros(1), 2, 1, True, batch)
    assert gradient.item() == -(2 * 2 + 4 * 4) / 2


@interpreted
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_that_the_sample_misses_is_named(value, word, dtype):
    X, y = problem(131, 2)
    X[130, 1] = value
    with pytest.raises(linbench.InputError, match=f"X has {word} at row 130, column 1"):
        linbench.fit(X, y, backend="triton", dtype=dtype)
    with pytest.raises(linbench.InputError, match=f"y has {word} at row 130"):
        linbench.fit(X[:, 0], X[:, 1], backend="triton", dtype=dtype)


@interpreted
def test_dependent_columns_share_their_slope():
    x, z = np.arange(1.0, 5), [1, 0, 0, 1]
    fit = linbench.fit(np.column_stack([x, x, z]), [6, 5, 7, 12], backend="triton")
    assert fit.rank == 2
    np.testing.assert_allclose(fit.theta, [1, 1, 1, 3], rtol=1e-14)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    script = Path(__file__).with_name("compile_for_h100.py")
    cache = str(tmp_path_factory.mktemp("triton"))
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": cache}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_every_kernel_compiles_without_atomics_or_tf32(compiled):
    names = "gradient", "misfits", "mean", "gram", "product", "exact_product", "design", "step"
    assert {one["kernel"] for one in compiled} == {f"_{name}_kernel" for name in names}
    assert not [one for one in compiled if one["atomics"] or one["tf32"]]
    # What a program may have on a desktop GPU since Ampere.
    assert max(one["shared_bytes"] for one in compiled) <= 99 * 1024


def test_the_gradient_streams_16_bytes_at_a_time_and_spills_nothing(compiled):
    kernels = [one for one in compiled if one["kernel"] == "_gradient_kernel"]
    whole = [one for one in kernels if one["case"].startswith("whole")]
    assert len(whole) == 8
    programs, threads = triton_gradient._PROGRAMS_PER_PROCESSOR, 32 * triton_gradient._WARPS
    for one in whole:
        assert 16 in one["prefetch_bytes"], one
        assert one["spilled_bytes"] == 0, one
        assert programs * threads * one["registers"] <= 2**16, one
        assert programs * one["shared_bytes"] <= 227 * 1024, one


@pytest.mark.parametrize(("features", "columns"), [(2, 16), (20, 32), (1000, 64)])
def test_the_gram_kernels_programs_fit_their_registers(compiled, features, columns):
    case = f"gram 1000000 {features} "
    (one,) = (k for k in compiled if k["kernel"] == "_gram_kernel" and k["case"].startswith(case))
    shape = triton_gram.SHAPES[columns]
    assert one["mma"] and one["spilled_bytes"] == 0, one
    assert shape.programs * 32 * shape.warps * one["registers"] <= 2**16, one


@without_gpu
@pytest.mark.thorough
def test_without_a_gpu_the_remedy_is_named(cli, tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,3\n2,5\n3,7\n")
    env = {"TRITON_INTERPRET": "0"}
    listing = cli("backends", env=env).stdout
    assert ["triton", "no"] in [line.split()[:2] for line in listing.splitlines()]
    assert "triton finds no CUDA device" in listing
    for option in ("--backend", "triton"), ("--device", "cuda"):
        refused = cli("fit", "line.csv", *option, env=env)
        assert refused.returncode == 2
        assert "needs an NVIDIA GPU" in refused.stderr
