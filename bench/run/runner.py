"""Running a plan: passes with fresh workers, batches of comparable cells, interleaved rounds."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from linbench.bench.analysis import plausibility, ranking
from linbench.bench.run import forecast
from linbench.bench.run.entrant_worker import Seat
from linbench.bench.run.plan import Job, SessionPlan, memory_needed
from linbench.bench.run.sampler import Trial
from linbench.bench.run.timer import Implementation
from linbench.bench.run.workloads import Tasks
from linbench.bench.sessions.record import Cell, CellKey, Session, write_session
from linbench.system import free_memory

# Called with the pass, the cells done and to do in it, and the cell now running.
Progress = Callable[[int, int, int, Cell], None]

# Unless told how many, a session makes two passes, and each further one if it can end by this time.
# A shared machine is slow for seconds on end, so a short session needs many to see it undisturbed.
_FURTHER_PASS_SECONDS = (75.0, *[12.0] * 7)
_MOST_BUDGET_PASSES = 30
# On a slow machine the default session cuts its second pass short, to end within two minutes.
_DEFAULT_SECONDS = 100.0
_SAVE_EVERY_SECONDS = 1.0


class Runner:
    def __init__(
        self, plan: SessionPlan, session: Session, folder: Path, progress: Progress
    ) -> None:
        self.settings, self.session = plan.settings, session
        self.folder, self.progress = folder, progress
        self.jobs, self.is_default = plan.jobs, plan.settings.is_default()
        self.tasks = Tasks(plan.settings.l1, plan.settings.l2)
        self.seats: dict[Implementation, Seat] = {}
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
        plausibility.review_noise(session)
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
        doubt = doubts(self.session.cells)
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
            while self.seats:
                self.seats.popitem()[1].close()
        self.last_pass_seconds = time.monotonic() - began

    def _batch(self, batch: list[Job], done: int, total: int) -> None:
        """Rounds go to each cell in turn, so that any drift of the machine falls on all alike."""
        self._make_room(batch)
        trials = []
        for job in batch:
            self.progress(self.session.passes, done, total, job.cell)
            if trial := self._begin(job):
                trial.step()
                trials.append(trial)
            self.save()
        while trials := [trial for trial in trials if not trial.done]:
            for trial in trials:
                self.progress(
                    self.session.passes, done + len(batch) - len(trials), total, trial.cell
                )
                trial.step()
                if trial.done or time.monotonic() - self.saved > _SAVE_EVERY_SECONDS:
                    self.save()
            # No one always follows the same neighbour.
            trials.reverse()

    def _make_room(self, batch: list[Job]) -> None:
        needed = {job.implementation for job in batch}
        for implementation, seat in self.seats.items():
            seat.release(data_too=implementation not in needed)

    def _begin(self, job: Job) -> Trial | None:
        cell, index = job.cell, self.session.passes
        if not cell.processes:
            out_of_time = None if self._affords(0) else "the budget ran out before its turn"
            reason = out_of_time or forecast.reason_to_skip(cell, self.session.cells, self.settings)
            if reason:
                cell.reason = reason
                return None
        seat = self.seats.setdefault(job.implementation, Seat(job.implementation))
        task = self.tasks.get(job.dataset, cell)
        return Trial(job, task, seat, index, self.settings.timeout, self.session.machine)


def doubts(cells: list[Cell]) -> dict[CellKey, float]:
    """How unsure each place is whose interval meets a neighbour's. The lead counts most."""
    found: dict[CellKey, float] = {}
    for places in ranking.rank(cells).values():
        for position, (ahead, behind) in enumerate(pairwise(places), 1):
            fast, slow = ranking.estimate_of(ahead.cell), ranking.estimate_of(behind.cell)
            if slow.low <= fast.high:
                for key in (ahead.cell.key, behind.cell.key):
                    found[key] = max(found.get(key, 0.0), fast.high / slow.low / position)
    return found


def _is_pending(cell: Cell) -> bool:
    return cell.status == "skipped" and not cell.reason


def _is_due(cell: Cell, index: int) -> bool:
    timed = any(process.index == index and process.finished for process in cell.processes)
    return _is_pending(cell) or (cell.status == "ok" and not timed)


def _cost(batch: list[Job]) -> float:
    """About how long these cells took in their last process."""
    last = [process for job in batch for process in job.cell.processes[-1:]]
    imports = {job.implementation: job.cell.import_seconds or 0 for job in batch}
    calls = sum(sum(map(sum, one.rounds)) + one.rounds[0][0] for one in last if one.rounds)
    return sum(imports.values()) + calls


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    """Cells that are compared with each other, as many at a time as memory holds."""
    groups = defaultdict(list)
    for job in jobs:
        cell = job.cell
        groups[job.dataset, cell.dtype, cell.solver if cell.mode == "epochs" else ""].append(job)
    free = free_memory()
    for (dataset, _, _), group in groups.items():
        # Pure Python goes last, when the others have shown how many epochs it will need.
        workers = list(dict.fromkeys(job.implementation for job in group))
        workers.sort(key=lambda one: one.name == "python")
        at_once = max(1, free // memory_needed(dataset.rows, dataset.features))
        for start in range(0, len(workers), at_once):
            chosen = workers[start : start + at_once]
            yield [job for one in chosen for job in group if job.implementation == one]
