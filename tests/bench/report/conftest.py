"""Constructed sessions, whose right verdicts follow from the times written here."""

import itertools
from dataclasses import replace

import pytest

from linbench.bench.entrants.peers import PEERS
from linbench.bench.sessions.record import Cell, Device, Machine, Process, Session, write_session

# Seconds for each call, for each element, to import and to compile.
COSTS = {
    "python": (1e-5, 1e-7, 0.01, 0.0),
    "numpy": (2e-5, 2e-9, 0.1, 0.0),
    "numba-loops": (2e-6, 3e-9, 0.4, 0.5),
    "numba": (1e-6, 1e-9, 0.4, 0.7),
    "jax": (1e-4, 4e-10, 0.9, 0.3),
    "torch": (3e-4, 3e-9, 1.8, 0.0),
}
SIZES = ((100, 10), (10_000, 10), (1_000_000, 10), (10_000, 100))


def make_cell(backend, seconds, rows=1000, features=10, wobble=1.0, processes=20, **fields):
    """Steady enough to tell any gap, unless its processes are `wobble` times off, up and down."""
    calls = [seconds * 0.98, seconds, seconds * 1.02]
    factors = itertools.islice(itertools.cycle([wobble, 1 / wobble]), processes)
    defaults = {
        "dataset": "synthetic",
        "solver": "gd",
        "mode": "converge",
        "status": "ok",
        "accuracy": "1e-08",
        "theta_error": 1e-10,
        "seconds_low": calls[0] / wobble,
        "seconds_high": calls[-1] * wobble,
        "processes": [Process(i, [[c * f] for c in calls]) for i, f in enumerate(factors)],
    }
    return Cell(backend=backend, rows=rows, features=features, seconds=seconds, **defaults | fields)


def make_session(cells, **fields):
    processor = Device("Test CPU", 8 * 10**9, 2**20, 2e10, {"float64": 5e10})
    machine = Machine("Linux x86_64", 2, {"cpu": processor})
    defaults = {"name": "trial", "versions": {"numpy": "2.4.0"}}
    return Session("2026-01-01T00:00:00Z", machine, cells=list(cells), **defaults | fields)


def modelled_cell(backend, size, mode, solver="gd", slowdown=1.0, like=None, **fields):
    overhead, per_element, importing, compiling = COSTS[like or backend]
    rows, features = size
    epochs = 10 if mode == "epochs" else 30
    seconds = epochs * (overhead + per_element * rows * features) * slowdown
    steps = range(1, epochs + 1, 3) if mode == "converge" else ()
    measured = {
        "mode": mode,
        "solver": solver,
        "processes": 8,
        "epochs": epochs,
        "import_seconds": importing,
        "first_call_seconds": seconds + compiling,
        "transfer_seconds": seconds / 10 if mode == "epochs" else None,
        "baseline_bytes": int(1e8 * importing),
        "peak_bytes": int(1e8 * importing) + 16 * rows * features,
        "least_bytes": 8 * rows * features * epochs // 2,
        "trace": [[seconds * step / epochs, step, 10 ** (-step / 3)] for step in steps],
    }
    return make_cell(backend, seconds, rows, features, **measured | fields)


def typical_cells(solvers=("gd",), **fields):
    modes = ("converge", "epochs")
    for backend, size, mode, solver in itertools.product(COSTS, SIZES, modes, solvers):
        cell = modelled_cell(backend, size, mode, solver, **fields)
        if backend == "python" and size[0] > 10_000:
            cell = replace(cell, status="skipped", reason="would take too long", seconds=None)
        yield cell


def varied_cells(slowdown=1.0):
    """Two solvers, dtypes and thread counts. Two threads ruin numba, and compile for longer."""
    for dtype, threads in itertools.product(("float64", "float32"), (1, 2)):
        for solver, cost in {"gd": 1.0, "direct": 0.1}.items():
            for cell in typical_cells([solver], dtype=dtype, threads=threads):
                if cell.mode == "epochs" and solver == "direct":
                    continue
                if cell.status == "ok":
                    scale = 1.0 if threads == 1 else 94 if cell.backend == "numba" else 0.7
                    like = cell.backend, (cell.rows, cell.features), cell.mode, solver
                    cell = modelled_cell(*like, cost * scale * slowdown, dtype=dtype)
                    waited = cell.first_call_seconds + 2 * (cell.backend == "numba" and threads > 1)
                    cell = replace(cell, threads=threads, first_call_seconds=waited)
                yield cell


def contender_cells(name="descend", slowdown=3.0, **fields):
    """A function that takes `epochs` and `learning_rate`."""
    for size, (mode, solver) in itertools.product(SIZES, [("converge", "own"), ("epochs", "gd")]):
        yield modelled_cell(name, size, mode, solver, slowdown, "numpy", kind="contender", **fields)


def gpu_cells():
    """The typical cells, and beside them a GPU that wins on the largest data."""
    yield from typical_cells()
    paces = {"triton": (4e-5, 1e-11), "torch": (2e-4, 6e-11), "jax": (1.5e-4, 3e-11)}
    for name, size, mode in itertools.product(paces, SIZES, ("converge", "epochs")):
        (launch, per_element), (overhead, on_cpu, *_) = paces[name], COSTS["torch"]
        elements = size[0] * size[1]
        pace = (launch + per_element * elements) / (overhead + on_cpu * elements)
        placed = {"device": "cuda:0", "peak_device_bytes": 8 * elements}
        placed |= {"transfer_seconds": 1e-3 + 1e-9 * elements} if mode == "epochs" else {}
        yield modelled_cell(name, size, mode, "gd", pace, "torch", **placed)


def full_cells():
    """Over 600 cells of 21 entrants, and 2,000 more that a budget left out."""
    sizes = [*SIZES, (1000, 10), (100_000, 10), (10_000, 2), (10_000, 1000)]
    backends = {name: name for name in COSTS} | {"torch-compile": "jax", "dask": "torch"}
    work = [("converge", solver) for solver in ("gd", "direct", "cd", "adam", "qr")]
    work += [("epochs", "gd"), ("epochs", "adam")]
    for at, ((name, like), size, (mode, solver)) in enumerate(
        itertools.product(backends.items(), sizes, work)
    ):
        yield modelled_cell(name, size, mode, solver, 1 + at % 11 / 3, like)
        if solver == "gd":
            yield modelled_cell(name, size, mode, solver, 0.6 + at % 3, like, dtype="float32")
    for (at, name), size in itertools.product(enumerate(list(PEERS)[:12], 1), sizes):
        yield modelled_cell(name, size, "converge", "own", at / 2, "numpy", kind="peer", trace=[])
    yield from contender_cells()
    for rows in range(2000):
        left = {"status": "skipped", "flags": ["budget"], "processes": 0}
        yield make_cell("jax", 1, 7 + rows, 3, reason=f"the budget ran out {rows} s ago", **left)


@pytest.fixture(scope="session")
def varied():
    return varied_cells


@pytest.fixture(scope="session")
def contender():
    return contender_cells


@pytest.fixture(scope="session")
def gpu():
    return list(gpu_cells())


@pytest.fixture(scope="session")
def full():
    return list(full_cells())


@pytest.fixture(scope="session")
def cell():
    return make_cell


@pytest.fixture(scope="session")
def session():
    return make_session


@pytest.fixture(scope="session")
def typical():
    return typical_cells


@pytest.fixture
def saved(tmp_path):
    def save(cells, name="trial", **fields):
        write_session(make_session(cells, **fields), tmp_path / name)
        return tmp_path / name

    return save
