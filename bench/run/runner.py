"""Running a plan: passes with fresh workers, batches of comparable cells, interleaved rounds."""

import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from linbench.bench.analysis import conclusions
from linbench.bench.analysis.doubts import doubts
from linbench.bench.analysis.ranking import group_of, grouped
from linbench.bench.entrants.base import Entrant
from linbench.bench.run import forecast
from linbench.bench.run.clock import Clock, OutOfTime
from linbench.bench.run.contender_sampler import ContenderSampler
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.plan import Job, SessionPlan, memory_needed
from linbench.bench.run.sampler import ROUNDS, THOROUGH_ROUNDS, Sampler
from linbench.bench.run.schedule import Doubts, Pass, Schedule, is_pending
from linbench.bench.run.timed_worker import TimedWorker
from linbench.bench.run.workloads import Workloads
from linbench.bench.sessions.record import Cell, Process, Session, write_session
from linbench.system import free_memory

# Called with the pass, the cells done and to do in it, and the cell now running.
OnProgress = Callable[[int, int, int, Cell], None]

# An entrant that needs more of a budget than this to warm up waits until the others had a turn.
_WARM_UP_SHARE, _STARTING_SHARE = 0.4, 0.5
# Saving takes at most a second and this share of the time, however many cells there are.
_SAVING_SHARE = 0.03
# Pairs that may be this far apart get further rounds, for up to this share of the time. Only
# further processes can settle narrower doubts.
_WORTH_ROUNDS, _EXTRA_SHARE = 1.4, 0.2


class Runner:
    def __init__(
        self,
        plan: SessionPlan,
        session: Session,
        folder: Path,
        progress: OnProgress,
        clock: Clock,
        doubts: Doubts = doubts,
    ) -> None:
        self.settings, self.session, self.jobs = plan.settings, session, plan.jobs
        self.folder, self.progress, self.clock = folder, progress, clock
        self.workloads = Workloads(
            plan.settings.l1, plan.settings.l2, clock, self.settings.tolerance
        )
        self.workers: dict[Entrant, TimedWorker] = {}
        self.put_off: dict[Entrant, int] = {}  # in which pass
        self.earlier_seconds, self.saving_seconds = session.elapsed_seconds, 0.0
        self.extra_seconds = 0.0
        self.schedule = Schedule(plan.settings, plan.jobs, doubts, self.earlier_seconds)
        stored = {cell.key: cell for cell in session.cells}
        for job in self.jobs:
            job.cell = stored.get(job.cell.key, job.cell)
        # What is measured after an interruption took no turns with what was measured before it.
        self.batch = max((one.batch for c in session.cells for one in c.processes), default=0)

    def run(self) -> None:
        """Measure whatever the session still lacks. However this ends, no worker is left."""
        session = self.session
        try:
            self.save()
            while not session.finished:
                if due := self.schedule.next(self.clock.spent):
                    self._pass(due)
                    session.passes += 1
                else:
                    self.finish()
                self.save()
        except KeyboardInterrupt:
            self.save()
            raise

    def save(self) -> None:
        session, began = self.session, self.clock.spent
        session.cells = [job.cell for job in self.jobs if not is_pending(job.cell)]
        session.pending = [job.cell for job in self.jobs if is_pending(job.cell)]
        for job in self.jobs:
            if job.about and (job.about.versions or job.cell.backend not in session.contenders):
                session.contenders[job.cell.backend] = job.about
        session.elapsed_seconds = round(self.earlier_seconds + began, 1)
        session.noise, session.noisy = conclusions.noise(session.cells)
        write_session(session, self.folder)
        self.saving_seconds += self.clock.spent - began

    def _save_if_cheap(self) -> None:
        if self.saving_seconds < 1 + _SAVING_SHARE * self.clock.spent:
            self.save()

    def finish(self) -> None:
        for job in self.jobs:
            if is_pending(job.cell):
                job.cell = conclusions.skipped(job.cell, "the budget ran out", "budget")
        self.session.finished = True

    def new_worker(self, entrant: Entrant) -> TimedWorker:
        return TimedWorker(entrant, self.clock)

    def close_workers(self) -> None:
        while self.workers:
            self.workers.popitem()[1].close()

    def _pass(self, due: Pass) -> None:
        self.clock.deadline, done = due.deadline, 0
        try:
            for batch in self._batches(due.jobs):
                if self.clock.spent >= min(due.last_start, due.deadline):
                    break
                self._batch(batch, due, done)
                done += len(batch)
        except OutOfTime:
            pass
        finally:
            self.close_workers()

    def _batch(self, batch: list[Job], due: Pass, done: int) -> None:
        """Rounds go to each cell in turn, so that any drift of the machine falls on all alike."""
        self.batch += 1
        needed, order = {job.entrant for job in batch}, random.Random(self.batch)
        for entrant, worker in self.workers.items():
            worker.release(data_too=entrant not in needed)

        def show(job: Job) -> None:
            finished = sum(sampler.done for sampler in samplers)
            self.progress(self.session.passes, done + finished, len(due.jobs), job.cell)

        def take_turns(some: list[Sampler]) -> None:
            # No one always follows the same neighbour.
            for sampler in order.sample(some, len(some)):
                if not sampler.done:
                    show(sampler.job)
                    sampler.round()

        samplers: list[Sampler] = []
        if self.session.passes:
            order.shuffle(batch)
        # Workers that are started must leave time for their rounds, or nothing is measured.
        last_start = self.clock.spent + _STARTING_SHARE * self.clock.left
        # Pure Python begins when the others have shown how many epochs it will need.
        for late in (False, True):
            begun = len(samplers)
            for job in batch:
                if samplers and is_pending(job.cell) and self.clock.spent > last_start:
                    continue
                if late == (job.entrant.traits.interpreted and not job.cell.processes):
                    show(job)
                    samplers += self.begin(job, due)
            take_turns(samplers[begun:])
            self._save_if_cheap()
        while active := [sampler for sampler in samplers if not sampler.done]:
            take_turns(active)
            if any(sampler.done for sampler in active):
                self._save_if_cheap()
        while doubted := self._worth_more_rounds(samplers):
            began = self.clock.spent
            for sampler in order.sample(doubted, len(doubted)):
                sampler.round()
            self.extra_seconds += self.clock.spent - began

    def _worth_more_rounds(self, samplers: list[Sampler]) -> list[Sampler]:
        """While their workers are warm, a round costs far less than another process would."""
        if self.settings.processes or self.extra_seconds > _EXTRA_SHARE * self.clock.spent:
            return []
        able = {sampler.job.cell.key: sampler for sampler in samplers if sampler.can_go_on}
        found = self.schedule.doubts([sampler.job.cell for sampler in able.values()])
        keys = [cell.key for _, gap, *pair in found if gap > _WORTH_ROUNDS for cell in pair]
        return [able[key] for key in dict.fromkeys(keys)]

    def begin(self, job: Job, due: Pass) -> list[Sampler]:
        """The cell's sampler, warmed up, unless it is not to run now."""
        cell, index = job.cell, self.session.passes
        if self.put_off.get(job.entrant) == index:
            return []
        if not cell.processes:
            measured = [other.cell for other in self.jobs if not is_pending(other.cell)]
            if reason := forecast.reason_to_skip(cell, measured, self.settings):
                job.cell = conclusions.skipped(cell, reason, "predicted")
                return []
        worker = self.workers.setdefault(job.entrant, self.new_worker(job.entrant))
        workload = self.workloads.get(job.dataset, cell.dtype, cell.mode, cell.solver)
        process = Process(index, finished=False, batch=self.batch)
        rounds = THOROUGH_ROUNDS if due.thorough else ROUNDS
        machine, timeout = self.session.machine, self.settings.timeout
        sampling = ContenderSampler if job.entrant.users_code else Sampler
        sampler = sampling(job, workload, worker, process, rounds, machine, timeout)
        if self._must_share(job, due):
            self.clock.deadline = self.clock.spent + _WARM_UP_SHARE * self.clock.left
        try:
            sampler.warm_up()
        except OutOfTime:
            self.put_off[job.entrant] = index
            return []
        finally:
            self.clock.deadline = due.deadline
        return [sampler]

    def _must_share(self, job: Job, due: Pass) -> bool:
        if due.deadline == math.inf or job.cell.processes or job.entrant in self.put_off:
            return False
        waiting = {other.entrant for other in due.jobs if is_pending(other.cell)}
        return bool(waiting - {job.entrant, *self.put_off})

    def _batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """Cells that are compared with each other, as many at a time as memory holds."""
        free, stages = free_memory(), [jobs]
        if self.settings.budget and any(is_pending(job.cell) for job in jobs):
            stages = [stage for _, stage in sorted(grouped(jobs, self._stage).items())]
        for stage in stages:
            for (dataset, *_), group in grouped(stage, _contest).items():
                by_entrant = grouped(group, lambda job: job.entrant)
                entrants = sorted(by_entrant, key=_turn)
                at_once = max(1, free // memory_needed(dataset.rows, dataset.features))
                for start in range(0, len(entrants), at_once):
                    together = entrants[start : start + at_once]
                    yield [job for one in together for job in by_entrant[one]]

    def _stage(self, job: Job) -> tuple[int, int, bool]:
        """A budget that may not reach every cell buys whole comparisons, a solver at a time, and
        whole fits before epochs."""
        cell, solvers = job.cell, self.settings.solvers
        solver = solvers.index(cell.solver) if cell.solver in solvers else 0
        return self.settings.dtype.index(cell.dtype), solver, cell.mode == "epochs"


def _turn(entrant: Entrant) -> tuple[bool, ...]:
    """The user's own code first, and those that are quick to start before the rest."""
    return entrant.traits.interpreted, not entrant.users_code, entrant.traits.compiles


def _contest(job: Job) -> tuple[SessionData, str, str]:
    return job.dataset, job.cell.dtype, group_of(job.cell).solver
