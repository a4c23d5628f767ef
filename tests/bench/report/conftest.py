"""Constructed sessions, whose right verdicts follow from the times written here."""

import itertools
from dataclasses import replace

import pytest

from linbench.bench.sessions.record import Cell, Device, Machine, Process, Session, write_session

# Seconds for each call, for each element, to import and to compile.
COSTS = {
    "python": (1e-5, 1e-7, 0.01, 0.0),
    "numpy": (2e-5, 2e-9, 0.1, 0.0),
    "numba": (1e-6, 1e-9, 0.4, 0.7),
    "jax": (1e-4, 4e-10, 0.9, 0.3),
    "torch": (3e-4, 3e-9, 1.8, 0.0),
}
SIZES = ((100, 10), (10_000, 10), (1_000_000, 10), (10_000, 100))


def make_cell(backend, seconds, rows=1000, features=10, spread=0.02, **fields):
    calls = [seconds * (1 - spread), seconds, seconds * (1 + spread)]
    defaults = {
        "dataset": "synthetic",
        "solver": "gd",
        "mode": "converge",
        "status": "ok",
        "accuracy": "1e-08",
        "theta_error": 1e-10,
        "seconds_low": calls[0],
        "seconds_high": calls[-1],
        "processes": [Process(0, [[call] for call in calls])],
    }
    return Cell(backend=backend, rows=rows, features=features, seconds=seconds, **defaults | fields)


def make_session(cells, **fields):
    processor = Device("Test CPU", 8 * 10**9, 2**20, 2e10, {"float64": 5e10})
    machine = Machine("Linux x86_64", 2, {"cpu": processor})
    defaults = {"name": "trial", "versions": {"numpy": "2.4.0"}}
    return Session("2026-01-01T00:00:00Z", machine, cells=list(cells), **defaults | fields)


def modelled_cell(backend, size, mode, solver="gd", slowdown=1.0, **fields):
    overhead, per_element, importing, compiling = COSTS[backend]
    rows, features = size
    epochs = 10 if mode == "epochs" else 30
    seconds = epochs * (overhead + per_element * rows * features) * slowdown
    steps = range(1, epochs + 1, 3) if mode == "converge" else ()
    measured = {
        "mode": mode,
        "solver": solver,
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
