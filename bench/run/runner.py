"""Running a plan: passes with fresh workers, batches of comparable cells, interleaved rounds."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from linbench.bench.analysis import conclusions
from linbench.bench.analysis.doubts import doubts
from linbench.bench.analysis.ranking import group_of, grouped
from linbench.bench.entrants.base import Entrant
from linbench.bench.run import forecast
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.plan import Job, SessionPlan, memory_needed
from linbench.bench.run.sampler import Sampler
from linbench.bench.run.settings import resolve
from linbench.bench.run.timed_worker import TimedWorker
from linbench.bench.run.workloads import Workloads
from linbench.bench.sessions.record import Cell, Session, write_session
from linbench.system import free_memory

# Called with the pass, the cells done and to do in it, and the cell now running.
OnProgress = Callable[[int, int, int, Cell], None]

# Unless told how many, a session makes two passes, and each further one if it can end by this time.
# A shared machine is slow for seconds on end, so a short session needs many to see it undisturbed.
_FURTHER_PASS_SECONDS = (75.0, *[12.0] * 7)
_MOST_BUDGET_PASSES = 30
# On a slow machine the default session cuts its second pass short, to end within two minutes.
_DEFAULT_SECONDS = 100.0
_SAVE_EVERY_SECONDS = 1.0


class Runner:
    def __init__(
        self, plan: SessionPlan, session: Session, folder: Path, progress: OnProgress
    ) -> None:
        self.settings, self.session = plan.settings, session
        self.folder, self.progress = folder, progress
        self.jobs, self.is_default = plan.jobs, plan.settings == resolve({})
        self.workloads = Workloads(plan.settings.l1, plan.settings.l2)
        self.workers: dict[Entrant, TimedWorker] = {}
        self.began = self.saved = time.monotonic()
        self.earlier_seconds = session.elapsed_seconds
        self.last_pass_seconds = 0.0
        stored = {cell.key: cell for cell in session.cells}
        for job in self.jobs:
            job.cell = stored.get(job.cell.key, job.cell)

    def run(self) -> None:
        """Measure whatever the session still lacks. However this ends, no worker is left."""
        try:
            self.save()
            while not self.session.finished:
                self._pass()
                self.session.passes += 1
                self.session.finished = not self._wants_another_pass()
                self.save()
        except KeyboardInterrupt:
            self.save()
            raise

    def save(self) -> None:
        session = self.session
        session.cells = [job.cell for job in self.jobs if not _is_pending(job.cell)]
        session.pending = [job.cell for job in self.jobs if _is_pending(job.cell)]
        session.elapsed_seconds = round(self.earlier_seconds + self._spent(), 1)
        session.noise, session.noisy = conclusions.noise(session.cells)
        write_session(session, self.folder)
        self.saved = time.monotonic()

    def _spent(self) -> float:
        return time.monotonic() - self.began

    def _affords(self, seconds: float) -> bool:
        limit = self.settings.budget
        if self.session.passes and self.is_default:
            limit = _DEFAULT_SECONDS
        return limit is None or self._spent() + seconds < limit

    def _wants_another_pass(self) -> bool:
        passes, settings = self.session.passes, self.settings
        if not any(self._affords(_cost(batch)) for batch in _batches(self._due())):
            return False
        if settings.budget is not None:
            return passes < max(_MOST_BUDGET_PASSES, settings.processes or 0)
        if settings.processes:
            return passes < settings.processes
        ends = self.earlier_seconds + self._spent() + self.last_pass_seconds
        return passes < 2 or ends < max(_FURTHER_PASS_SECONDS[passes - 2 :], default=0)

    def _due(self) -> list[Job]:
        """The cells of this pass. Once each has its processes, a budget goes to the doubtful."""
        index = self.session.passes
        due = [job for job in self.jobs if _is_due(job.cell, index)]
        if self.settings.budget is None or not index:
            return due
        doubt = {c.key: d.stake for d in doubts(self.session.cells)[::-1] for c in d[1:]}
        if index >= (self.settings.processes or 2):
            due = [job for job in due if job.cell.key in doubt]
        return sorted(due, key=lambda job: -doubt.get(job.cell.key, 0.0))

    def _pass(self) -> None:
        began, due, done = time.monotonic(), self._due(), 0
        try:
            for batch in _batches(due):
                if not self.session.passes or self._affords(_cost(batch)):
                    self._batch(batch, done, len(due))
                done += len(batch)
        finally:
            while self.workers:
                self.workers.popitem()[1].close()
        self.last_pass_seconds = time.monotonic() - began

    def _batch(self, batch: list[Job], done: int, total: int) -> None:
        """Rounds go to each cell in turn, so that any drift of the machine falls on all alike."""
        needed = {job.entrant for job in batch}
        for entrant, worker in self.workers.items():
            worker.release(data_too=entrant not in needed)
        samplers = []
        for job in batch:
            self.progress(self.session.passes, done, total, job.cell)
            if sampler := self._begin(job):
                sampler.step()
                samplers.append(sampler)
            self.save()
        while samplers := [sampler for sampler in samplers if not sampler.done]:
            finished = done + len(batch) - len(samplers)
            for sampler in samplers:
                self.progress(self.session.passes, finished, total, sampler.job.cell)
                sampler.step()
                if sampler.done or time.monotonic() - self.saved > _SAVE_EVERY_SECONDS:
                    self.save()
            # No one always follows the same neighbour.
            samplers.reverse()

    def _begin(self, job: Job) -> Sampler | None:
        cell = job.cell
        if not cell.processes:
            if not self._affords(0):
                job.cell = conclusions.skipped(cell, "the budget ran out before its turn")
                return None
            if reason := forecast.reason_to_skip(cell, self.session.cells, self.settings):
                job.cell = conclusions.skipped(cell, reason, predicted=True)
                return None
        worker = self.workers.setdefault(job.entrant, TimedWorker(job.entrant))
        workload = self.workloads.get(job.dataset, cell.dtype, cell.mode, cell.solver)
        return Sampler(job, workload, worker, self.session, self.settings.timeout)


def _is_pending(cell: Cell) -> bool:
    return cell.status == "skipped" and not cell.reason


def _is_due(cell: Cell, index: int) -> bool:
    timed = any(process.index == index and process.finished for process in cell.processes)
    return _is_pending(cell) or (cell.status == "ok" and not timed)


def _cost(batch: list[Job]) -> float:
    """About how long these cells took in their last process."""
    last = [process for job in batch for process in job.cell.processes[-1:]]
    imports = {job.entrant: job.cell.import_seconds or 0 for job in batch}
    calls = sum(sum(map(sum, one.rounds)) + one.rounds[0][0] for one in last if one.rounds)
    return sum(imports.values()) + calls


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    """Cells that are compared with each other, as many at a time as memory holds."""
    free = free_memory()
    for (dataset, *_), group in grouped(jobs, _contest).items():
        by_entrant = grouped(group, lambda job: job.entrant)
        # Pure Python goes last, when the others have shown how many epochs it will need.
        entrants = sorted(by_entrant, key=lambda one: one.traits.interpreted)
        at_once = max(1, free // memory_needed(dataset.rows, dataset.features))
        for start in range(0, len(entrants), at_once):
            yield [job for one in entrants[start : start + at_once] for job in by_entrant[one]]


def _contest(job: Job) -> tuple[SessionData, str, str]:
    return job.dataset, job.cell.dtype, group_of(job.cell).solver
