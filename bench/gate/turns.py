"""Timing sides in turns, in pair after pair of fresh processes, until each cell is settled."""

import math
import random
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from linbench.bench.analysis.compare import TURNS, compare, is_settled
from linbench.bench.analysis.conclusions import skipped
from linbench.bench.analysis.ranking import grouped, is_ranked
from linbench.bench.entrants.base import Entrant
from linbench.bench.gate.sides import Side, SideWorker
from linbench.bench.run.clock import Clock, OutOfTime
from linbench.bench.run.plan import Job, SessionPlan
from linbench.bench.run.runner import OnProgress, Runner
from linbench.bench.run.schedule import Pass, is_pending
from linbench.bench.sessions import folder
from linbench.bench.sessions.record import Machine, Session

NAMES = ("before", "after")  # of the sides' folders
FOREIGN = "runs no code of this repository, so no revision changes it"
_FEWEST_PAIRS = 3
# With no budget, a cell in doubt gets this many pairs, and then more while its seconds last.
_PAIRS_IN_DOUBT = 5
_SECONDS_PER_CELL, _LEAST_SECONDS = 26.0, 52.0
_SHARE_AFTER_FIRST_PASS = 0.6  # of those seconds, however long that pass spent compiling
# Starting a pair of processes takes about a second, so they get more rounds than in a session.
_ROUNDS, _WARM_SECONDS = 30, 1.2


class _SideRunner(Runner):
    side: Side

    def new_worker(self, entrant: Entrant) -> SideWorker:
        return SideWorker(entrant, self.clock, self.side)

    def runs_the_revision(self, job: Job) -> bool:
        worker = self.workers.get(job.entrant)
        return not isinstance(worker, SideWorker) or worker.runs_the_revision()


@dataclass
class Turns:
    """Each side gets an ordinary session, in which the n-th process took turns with the other's."""

    plan: SessionPlan
    machine: Machine
    threshold: float
    progress: OnProgress = lambda *_: None

    def time(self, sides: Sequence[Side], out: Path, clock: Clock) -> list[Session]:
        """`sides` is before and after, or after alone."""
        plan = replace(
            self.plan, fingerprints=self.plan.fingerprints | {TURNS: secrets.token_hex(8)}
        )
        self._clock, self._runners = clock, []
        for side, name in zip(sides, NAMES[-len(sides) :], strict=True):
            own = side.plan(plan)
            session = folder.begin(own, self.machine, out / name)
            runner = _SideRunner(own, session, out / name, self.progress, clock)
            self._runners.append(runner)
            runner.side, runner.workloads = side, self._runners[0].workloads
        clock.deadline = plan.settings.budget or math.inf
        try:
            with suppress(OutOfTime):
                self._passes()
            for runner in self._runners:
                runner.finish()
        finally:
            self._close()
            self._save()
        return [runner.session for runner in self._runners]

    def _passes(self) -> None:
        settings, clock = self.plan.settings, self._clock
        rows = list(zip(*(runner.jobs for runner in self._runners), strict=True))
        self._pass(rows, 0)
        allowed = max(_LEAST_SECONDS, _SECONDS_PER_CELL * len(rows))
        limit = max(allowed, clock.spent + _SHARE_AFTER_FIRST_PASS * allowed)
        done, took = 1, 0.0
        while rows := self._open(rows, done):
            late = done >= _PAIRS_IN_DOUBT and clock.spent + took > limit
            if late and not settings.budget and not settings.processes:
                break
            began = clock.spent
            self._pass(rows, done)
            done, took = done + 1, clock.spent - began

    def _open(self, rows: list[tuple[Job, ...]], done: int) -> list[tuple[Job, ...]]:
        """The cells that need another pair of processes."""
        rows = [row for row in rows if all(is_ranked(job.cell) for job in row)]
        if done < (self.plan.settings.processes or _FEWEST_PAIRS) or not rows:
            return rows
        if self.plan.settings.processes or len(self._runners) == 1:
            return []
        before, after = (runner.session for runner in self._runners)
        changes = compare(before, after, self.threshold).changes
        unsettled = {one.cell.key for one in changes if not is_settled(one, self.threshold)}
        return [row for row in rows if row[-1].cell.key in unsettled]

    def _pass(self, rows: list[tuple[Job, ...]], index: int) -> None:
        self._clock.require_time()
        for own in grouped(rows, lambda row: row[-1].entrant).values():
            for row in own:
                self.progress(index, rows.index(row), len(rows), row[-1].cell)
                self._take_turns(row)
            self._close()
        for runner in self._runners:
            runner.session.passes += 1
        self._save()

    def _take_turns(self, row: tuple[Job, ...]) -> None:
        sides = random.sample(list(zip(self._runners, row, strict=True)), len(row))
        samplers = []
        for runner, job in sides:
            if is_pending(job.cell) or job.cell.status == "ok":
                begun = runner.begin(job, Pass([job], self._clock.deadline))
                first = begun and not job.cell.processes and not begun[0].done
                if first and not runner.runs_the_revision(job):
                    for one in row:
                        one.cell = skipped(replace(one.cell, status="skipped"), FOREIGN)
                    return
                samplers += begun
        for sampler in samplers:
            sampler.most_rounds, sampler.enough_seconds = _ROUNDS, _WARM_SECONDS
        while samplers := [sampler for sampler in samplers if not sampler.done]:
            for sampler in random.sample(samplers, len(samplers)):
                sampler.round()
        for runner in self._runners:
            for worker in runner.workers.values():
                worker.release(data_too=False)

    def _close(self) -> None:
        for runner in self._runners:
            runner.close_workers()

    def _save(self) -> None:
        for runner in self._runners:
            runner.save()
