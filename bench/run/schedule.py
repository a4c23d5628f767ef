"""What each pass of a session measures, and by when: every cell first, and then the doubts."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from linbench.bench.analysis.doubts import Doubt
from linbench.bench.analysis.ranking import Group, group_of, grouped
from linbench.bench.run.plan import Job
from linbench.bench.run.settings import SessionSettings, resolve
from linbench.bench.sessions.record import Cell

Doubts = Callable[[list[Cell]], list[Doubt]]

# With no budget, passes for pairs in doubt end by then. The report needs the rest of two minutes.
PRESET_SECONDS = {"quick": 108.0, "full": 900.0}
_LONG_SESSION_GROWTH = 1.25
# A shared machine is slow for seconds on end, so a short session needs many to see it undisturbed.
_SHORT_SECONDS, _SHORT_PASSES = 12.0, 10
_MOST_PROCESSES = 40
# New cells give way to the doubts among those measured, when this much of a budget is spent.
_COVERAGE_SHARE = 0.8
_QUICK_SHARE, _COLD_START_SECONDS = 0.35, 15.0
_WIDE_DOUBT = math.log(1.2)
# A doubt may need several more processes, so one pass does not take all that is left.
_PASS_SHARE = 1 / 3
_INTERPRETER_SECONDS = 0.25
_MAKING_SECONDS_PER_VALUE = 4e-8
_VARYING_SECONDS_PER_VALUE = 4e-9
_CACHED_COMPILE_SECONDS = 1.0


class Pass(NamedTuple):
    jobs: list[Job]
    deadline: float = math.inf
    last_start: float = math.inf  # no batch begins after this
    thorough: bool = False  # starting the processes is most of its cost, so they get more rounds


class Schedule:
    """Times are seconds on this run's clock; `earlier` were spent before it resumed the session."""

    def __init__(
        self, settings: SessionSettings, jobs: list[Job], doubts: Doubts, earlier: float = 0.0
    ) -> None:
        self.settings, self.jobs, self.doubts, self.earlier = settings, jobs, doubts, earlier
        # A preset promises a time, which it keeps on a slow machine by repeating fewer cells.
        self.promised = settings == resolve({"preset": settings.preset})
        self.whole_passes = settings.processes or (1 if self.promised or settings.budget else 2)
        self.limit = settings.budget
        self.split = False  # whether some entrants have had a pass before the others

    def next(self, now: float) -> Pass | None:
        budget = self.settings.budget or math.inf
        if now >= budget:
            return None
        pending = [job for job in self.jobs if is_pending(job.cell)]
        if quick := self._quick_to_start(pending):
            return Pass(quick, budget, now + _QUICK_SHARE * (budget - now))
        if pending and now < _COVERAGE_SHARE * budget:
            # Those already measured take turns with the newcomers, or no gap could be told.
            groups = {_work(job) for job in pending} if self.split else set()
            beside = (job for job in self._with_fewer(_MOST_PROCESSES) if _work(job) in groups)
            chosen = {*pending, *beside}
            return Pass(
                [job for job in self.jobs if job in chosen], budget, _COVERAGE_SHARE * budget
            )
        if due := self._with_fewer(self.whole_passes):
            return Pass(due, budget)
        if self.settings.processes and not self.settings.budget:
            return None
        return self._optional(now) or (Pass(pending, budget) if pending else None)

    def _quick_to_start(self, pending: list[Job]) -> list[Job]:
        """The first pass of a budget that compilers alone could use up."""
        slow = {job.entrant for job in pending if job.entrant.traits.compiles}
        budget = self.settings.budget or math.inf
        if self.split or budget > _COLD_START_SECONDS * len(slow):
            return []
        self.split = True
        quick = [job for job in pending if job.entrant not in slow]
        return [job for job in quick if not job.entrant.traits.interpreted]

    def _with_fewer(self, processes: int) -> list[Job]:
        """The cells that are right so far, and have not had this many processes."""
        right = (job for job in self.jobs if job.cell.status == "ok")
        return [job for job in right if sum(p.finished for p in job.cell.processes) < processes]

    def _optional(self, now: float) -> Pass | None:
        if self.limit is None:
            self.limit = PRESET_SECONDS[self.settings.preset] - self.earlier
            if not self.promised:
                self.limit = max(self.limit, _LONG_SESSION_GROWTH * now)
        everyone = self._with_fewer(_SHORT_PASSES)
        if everyone and now + cost(everyone) < min(self.limit, _SHORT_SECONDS - self.earlier):
            return Pass(everyone, self.limit, thorough=True)
        left = self.limit - now
        for wants in self._wants(left):
            if chosen := _affordable(wants, left):
                jobs = [job for job in self.jobs if job in chosen]
                return Pass(jobs, self.limit, thorough=True)
        return None

    def _wants(self, left: float) -> list[list[list[Job]]]:
        """Sets of cells to time together, in tiers. A pass serves the first tier that it can."""
        able = {job.cell.key: job for job in self._with_fewer(_MOST_PROCESSES)}
        wide: list[list[Job]] = []
        narrow: list[list[Job]] = []
        for stake, _, one, other in self.doubts([job.cell for job in self.jobs]):
            if one.key in able and other.key in able:
                (wide if stake >= _WIDE_DOUBT else narrow).append([able[one.key], able[other.key]])
        once = self._with_fewer(2)
        lone = list(grouped(once, lambda job: group_of(job.cell)).values())
        if cost(once) < _PASS_SHARE * left:
            return [lone, wide, narrow]
        # A second process at the smallest size shows what a cache on disk saves.
        smallest = [group for group in lone[:1] if group[0].dataset is self.jobs[0].dataset]
        return [wide and smallest + wide, lone, narrow]


def _affordable(wants: list[list[Job]], seconds: float) -> set[Job]:
    chosen: set[Job] = set()
    for want in wants:
        allowed = _PASS_SHARE * seconds if chosen else seconds
        if not chosen.issuperset(want) and cost(chosen.union(want)) < allowed:
            chosen.update(want)
    return chosen


def _work(job: Job) -> Group:
    """Its group, whose accuracy is not known until it has run."""
    return group_of(job.cell)._replace(accuracy="")


def is_pending(cell: Cell) -> bool:
    return cell.status == "skipped" and not cell.reason


def cost(jobs: Iterable[Job]) -> float:
    """About how long one more process for each of these cells would take."""
    starts, making, calling = {}, {}, 0.0
    for job in jobs:
        cell, last = job.cell, job.cell.processes[-1]
        values = cell.rows * (cell.features + 1)
        starts[job.entrant] = _INTERPRETER_SECONDS + (cell.import_seconds or 0)
        making[job.entrant, job.dataset, cell.dtype] = values * _MAKING_SECONDS_PER_VALUE
        call, first = cell.seconds or 0, last.first_call_seconds or 0
        if len(cell.processes) == 1:
            first = min(first, call + _CACHED_COMPILE_SECONDS)
        call += (cell.transfer_seconds or 0) + values * _VARYING_SECONDS_PER_VALUE
        calling += first + call * sum(map(len, last.rounds))
    return sum(starts.values()) + sum(making.values()) + calling
