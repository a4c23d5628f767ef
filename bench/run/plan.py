"""From settings to the list of cells, each with what it needs or the reason it cannot run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from multiprocessing.pool import ThreadPool
from pathlib import Path

from linbench.bench.analysis.conclusions import skipped
from linbench.bench.diagnosis.habits import Habits, study
from linbench.bench.entrants import contenders, lookup
from linbench.bench.entrants.base import Entrant
from linbench.bench.oracle import textbook
from linbench.bench.run.datasets import SYNTHETIC, InMemory, SessionData, Synthetic, diabetes
from linbench.bench.run.full_preset import leaves_out
from linbench.bench.run.settings import BUNDLED, SessionSettings, parse_size
from linbench.bench.run.worker import START_SECONDS
from linbench.bench.sessions import provenance
from linbench.bench.sessions.record import DEFAULT_SOLVER, Cell, CellKey, ContenderRecord, method_of
from linbench.errors import InputError
from linbench.model.options import Options
from linbench.system import free_memory

Notify = Callable[[str], None]

# The data, a call's variant of it, a standardised copy, and temporaries or a factorisation.
_COPIES = 4
_STUDIES_AT_ONCE, _STUDY_SHARE = 4, 1 / 8  # the latter of a budget, for each step of a study


@dataclass(eq=False)
class Job:
    cell: Cell  # with a reason if it is to be skipped
    entrant: Entrant
    dataset: SessionData
    # A contender's. A copy of the job forgets them, as it may run another revision of the code.
    habits: Habits | None = field(default=None, init=False)
    about: ContenderRecord | None = field(default=None, init=False)


@dataclass
class SessionPlan:
    settings: SessionSettings
    jobs: list[Job]
    fingerprints: dict[str, str]
    versions: dict[str, str]


def memory_needed(rows: int, features: int) -> int:
    """Roughly the bytes that one worker needs, with room for square matrices."""
    return 8 * _COPIES * (features + 1) * (rows + features)


def make_plan(settings: SessionSettings, notify: Notify = lambda message: None) -> SessionPlan:
    data, entrants = _datasets(settings, notify), _entrants(settings)
    habits = _habits(settings, entrants)
    jobs = [
        job
        for dataset, dtype, one in product(data, settings.dtype, entrants)
        for job in _jobs(settings, dataset, dtype, one, habits.get(one.name))
    ]
    jobs = [job for job in jobs if not leaves_out(settings, job.cell)]
    _require_cells(entrants, jobs, notify)
    if not jobs:
        raise InputError("nothing to run: these solvers and penalties have no `epochs` cells")
    if all(job.cell.reason for job in jobs):
        reasons = dict.fromkeys(f"{job.cell.backend}: {job.cell.reason}" for job in jobs)
        raise InputError("\n  ".join(["nothing can run:", *reasons]))
    fingerprints = {"code": provenance.hash_files(provenance.source_files(settings.backends))}
    for entrant in entrants:
        fingerprints |= entrant.fingerprints()
    for dataset in data:
        name = f"data {dataset.name} {dataset.rows}x{dataset.features}"
        fingerprints[name] = dataset.fingerprint()
    return SessionPlan(settings, jobs, fingerprints, provenance.versions(settings.backends))


def _require_cells(entrants: list[Entrant], jobs: list[Job], notify: Notify) -> None:
    for entrant in entrants:
        own = [job.cell for job in jobs if job.entrant.name == entrant.name]
        why = own[0].reason if own else "it has only `converge` cells, which --modes leaves out"
        if entrant.users_code and all(cell.reason for cell in own):
            raise InputError(f"{entrant.name} would get no cell: {why}")
        if jobs and not own:
            notify(f"{entrant.name} gets no cell: {why}")


def _datasets(settings: SessionSettings, notify: Notify) -> list[SessionData]:
    data: list[SessionData] = [
        Synthetic(*parse_size(size), settings.noise, settings.condition, settings.seed, kind)
        for size, kind in product(settings.sizes, settings.kinds or [SYNTHETIC])
    ]
    if settings.data:
        table = diabetes() if settings.data == BUNDLED else _read(settings, notify)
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


def _read(settings: SessionSettings, notify: Notify) -> InMemory:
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
    notify(f"{name}: fitting {found.target} to {', '.join(found.features)}")
    for column, why in found.left_out.items():
        notify(f"left out {column}: {why}")
    if found.rows_dropped:
        notify(f"dropped {found.rows_dropped:,} rows with missing values or totals")
    for note in found.notes:
        notify(note)
    return InMemory(name, found.X, found.y)


def _entrants(settings: SessionSettings) -> list[Entrant]:
    named = [lookup.named(name, l1=settings.l1, l2=settings.l2) for name in settings.backends]
    named += contenders.parse_all(settings.contenders, lookup.names())
    return [placed for entrant in named for placed in entrant.placements(settings)]


def _habits(settings: SessionSettings, entrants: list[Entrant]) -> dict[str, Habits | None]:
    own = {one.name: one for one in entrants if isinstance(one, contenders.Contender)}
    most = _STUDY_SHARE * settings.budget if settings.budget else START_SECONDS
    limits = min(settings.timeout, most), min(START_SECONDS, most)
    with ThreadPool(_STUDIES_AT_ONCE) as pool:
        found = pool.starmap(study, [(replace(one, threads=None), *limits) for one in own.values()])
    return dict(zip(own, found, strict=True))


def _jobs(
    settings: SessionSettings, data: SessionData, dtype: str, one: Entrant, habits: Habits | None
) -> Iterator[Job]:
    size, place = (data.name, data.rows, data.features), (one.device, one.threads or 1, one.workers)
    for mode, solver in product(settings.modes, one.solvers(settings.solvers)):
        stepwise = one.takes_options and method_of(solver).iterative
        if mode == "epochs" and habits and habits.iterative:
            descent = habits.steps.descent
            stepwise, solver = True, descent.method if descent else DEFAULT_SOLVER
        fixed = stepwise and textbook.statement(solver).timed
        if mode == "converge" or (fixed and not settings.l1 and not settings.l2):
            key = CellKey(*size, dtype, mode, solver, one.name, *place)
            cell = Cell(**key._asdict(), kind=one.kind)
            reason = provenance.scrub(_obstacle(settings, cell, one) or "")
            job = Job(skipped(cell, reason), one, data)
            job.habits = habits
            yield job


def _obstacle(settings: SessionSettings, cell: Cell, one: Entrant) -> str | None:
    remote = settings.scheduler and one.traits.clustered
    if not remote and (reason := _too_large(cell.rows, cell.features)):
        return reason
    if one.device == "cpu" and "cpu" not in one.traits.devices:
        return "runs on a GPU only: give --device cuda"
    if one.takes_options:
        try:
            Options(solver=cell.solver, l1=settings.l1, l2=settings.l2)
        except InputError as error:
            return str(error)
    return one.obstacle()
