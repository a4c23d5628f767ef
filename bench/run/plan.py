"""From settings to the list of cells, each with what it needs or the reason it cannot run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from linbench.backends import registry
from linbench.bench.entrants import contenders, peers
from linbench.bench.oracle import textbook
from linbench.bench.run import datasets
from linbench.bench.run.datasets import InMemory, SessionData, Synthetic
from linbench.bench.run.settings import BUNDLED, SessionSettings, parse_size
from linbench.bench.run.timer import Implementation
from linbench.bench.sessions import provenance
from linbench.bench.sessions.record import Cell
from linbench.errors import InputError
from linbench.model.options import Options
from linbench.system import free_memory

# The data, a standardised copy, and one more for temporaries or a factorisation.
_COPIES = 3


@dataclass
class Job:
    cell: Cell  # with a reason if it is to be skipped
    implementation: Implementation
    dataset: SessionData


@dataclass
class SessionPlan:
    settings: SessionSettings
    jobs: list[Job]
    fingerprints: dict[str, str]
    notices: list[str]


def memory_needed(rows: int, features: int) -> int:
    """Roughly the bytes that one worker needs, with room for square matrices."""
    return 8 * _COPIES * (features + 1) * (rows + features)


def make_plan(settings: SessionSettings) -> SessionPlan:
    notices: list[str] = []
    data = _datasets(settings, notices)
    implementations = list(_implementations(settings))
    jobs = [
        Job(cell, implementation, dataset)
        for dataset, dtype, implementation in product(data, settings.dtype, implementations)
        for cell in _cells(settings, dataset, dtype, implementation)
    ]
    if not jobs:
        raise InputError(
            "nothing to run: only iterative solvers without a penalty have `epochs` cells"
        )
    if all(job.cell.reason for job in jobs):
        reasons = dict.fromkeys(f"{job.cell.backend}: {job.cell.reason}" for job in jobs)
        raise InputError("\n  ".join(["nothing can run:", *reasons]))
    fingerprints = {"code": provenance.hash_files(provenance.source_files(settings.backends))}
    for one in implementations:
        if one.contender:
            fingerprints[f"contender {one.name}"] = provenance.hash_files([one.contender.path])
    for dataset in data:
        name = f"data {dataset.name} {dataset.rows}x{dataset.features}"
        fingerprints[name] = dataset.fingerprint()
    return SessionPlan(settings, jobs, fingerprints, notices)


def _datasets(settings: SessionSettings, notices: list[str]) -> list[SessionData]:
    data: list[SessionData] = [
        Synthetic(*parse_size(size), settings.noise, settings.condition, settings.seed)
        for size in settings.sizes
    ]
    if settings.data:
        table = datasets.diabetes() if settings.data == BUNDLED else _read(settings, notices)
        for dtype in settings.dtype:
            table.require_range(dtype)
        data.append(table)
    for dataset in data:
        # Another machine's workers make their own rows.
        remote = settings.scheduler and isinstance(dataset, Synthetic)
        if reason := _too_large(1 if remote else dataset.rows, dataset.features):
            raise InputError(f"{dataset.rows}x{dataset.features} {reason}")
    return sorted(data, key=lambda dataset: dataset.rows * (dataset.features + 1))


def _too_large(rows: int, features: int) -> str:
    needed, free = memory_needed(rows, features), free_memory()
    if needed <= free:
        return ""
    return f"needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is available"


def _read(settings: SessionSettings, notices: list[str]) -> InMemory:
    from linbench.model.tables import ReadOptions, read_dataset

    assert settings.data is not None
    options = ReadOptions(
        decimal=settings.decimal,
        thousands=settings.thousands,
        separator=settings.separator,
        header=settings.header,
        sheet=settings.sheet,
    )
    found = read_dataset(settings.data, settings.target, settings.features, options=options)
    name = "stdin" if settings.data == "-" else Path(settings.data).name
    notices.append(f"{name}: fitting {found.target} to {', '.join(found.features)}")
    notices += [f"left out {column}: {why}" for column, why in found.left_out.items()]
    if found.rows_dropped:
        notices.append(f"dropped {found.rows_dropped:,} rows with missing values")
    return InMemory(name, found.X, found.y)


def _implementations(settings: SessionSettings) -> Iterator[Implementation]:
    penalty = (settings.l1, settings.l2)
    for name in settings.backends:
        if name == "dask":
            counts = [None] if settings.scheduler else settings.workers
            one = Implementation(name, "backend", scheduler=settings.scheduler)
            yield from (replace(one, workers=count) for count in counts if settings.cpu)
            continue
        one = Implementation(name, "peer" if name in peers.PEERS else "backend", penalty=penalty)
        on_cuda = settings.device != "cpu" and name in (*registry.gpu_backends(), *peers.ON_CUDA)
        if settings.cpu and not (on_cuda and name == "triton"):
            counts = [1] if name == "python" else settings.threads
            yield from (replace(one, threads=count) for count in counts)
        if on_cuda:
            yield replace(one, device=settings.device, threads=max(settings.threads))
    for contender in contenders.parse_all(settings.contenders, [*registry.names(), *peers.PEERS]):
        for threads in settings.threads:
            yield Implementation(contender.name, "contender", threads=threads, contender=contender)


def _cells(
    settings: SessionSettings, dataset: SessionData, dtype: str, one: Implementation
) -> Iterator[Cell]:
    own = peers.PEERS[one.name].solver if one.kind == "peer" else "own"
    for mode, solver in product(
        settings.modes, settings.solvers if one.kind == "backend" else [own]
    ):
        stepwise = one.kind == "backend" and solver in textbook.SOLVERS
        if mode == "converge" or (stepwise and not settings.l1 and not settings.l2):
            cell = Cell(dataset.name, dataset.rows, dataset.features, one.name, solver, mode)
            cell.kind, cell.dtype, cell.device = one.kind, dtype, one.device
            cell.threads, cell.workers = one.threads, one.workers
            cell.reason = provenance.scrub(_obstacle(settings, cell, one) or "")
            yield cell


def _obstacle(settings: SessionSettings, cell: Cell, one: Implementation) -> str | None:
    if not one.scheduler and (reason := _too_large(cell.rows, cell.features)):
        return reason
    if one.kind == "peer":
        return peers.missing(one.name) or peers.unsuited(one.name, settings.l1, settings.l2)
    if one.kind == "contender":
        return None
    if one.name == "triton" and one.device == "cpu":
        return "runs on a GPU only: give --device cuda"
    try:
        Options(solver=cell.solver, l1=settings.l1, l2=settings.l2)
    except InputError as error:
        return str(error)
    return registry.missing(one.name)
