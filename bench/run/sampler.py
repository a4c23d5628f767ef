"""One cell in one worker process: its calls, and the status that they earn it."""

import math
from statistics import median

from linbench.bench.analysis import plausibility, ranking
from linbench.bench.run.entrant_worker import Seat, Unusable
from linbench.bench.run.plan import Job
from linbench.bench.run.timer import ROUND_CALLS, Bench, Calls
from linbench.bench.run.worker import Raised, TimedOut, WorkerError
from linbench.bench.run.workloads import Task
from linbench.bench.sessions.provenance import scrub
from linbench.bench.sessions.record import Machine, Process

ROUNDS = 5
# A cell that has had this much warm time stops at the fewest rounds.
_ENOUGH_SECONDS = 0.6
_FEWEST_ROUNDS = 2
_SLOWEST_TRACE_SECONDS = 5.0
_SLOWEST_CHECKSUM_VALUES_PER_SECOND = 2e7


class Wrong(WorkerError):
    """A call gave a wrong result."""


class Trial:
    def __init__(
        self, job: Job, task: Task, seat: Seat, index: int, timeout: float, machine: Machine
    ) -> None:
        self.job, self.cell, self.task, self.seat = job, job.cell, task, seat
        self.timeout, self.machine = timeout, machine
        self.process = Process(index, finished=False)
        self.done = False

    def step(self) -> None:
        """One more round. Whatever goes wrong becomes the cell's status."""
        try:
            self.seat.ready(self.job.dataset, self.cell.dtype, self.cell.solver)
            if self.cell.key not in self.seat.open:
                self._warm_up()
            self._round()
        except WorkerError as error:
            self._fail(error)

    def _warm_up(self) -> None:
        cell, process, target = self.cell, self.process, self.task.target
        cell.accuracy, cell.tolerance = self.task.accuracy, target.tolerance
        if target.design is not None:
            plausibility.set_flag(cell, "predictions", True)
        allowance = self.seat.compile_seconds
        limit = self._limit(2 * self.timeout + allowance)
        transfers = self.seat.ask(Bench.set_up, cell.key, self.task, timeout=limit)
        self.seat.open.add(cell.key)
        first = self._calls(1, self.timeout + allowance)
        cell.baseline_bytes = cell.baseline_bytes or first.baseline_bytes
        if process.first_call_seconds is None:
            process.import_seconds = self.seat.import_seconds
            process.first_call_seconds = first.seconds[0]
            if transfers:
                # What the first transfer spent on compiling belongs with the first call.
                process.transfer_seconds = min(transfers)
                process.first_call_seconds += transfers[0] - min(transfers)

    def _round(self) -> None:
        cell, process = self.cell, self.process
        calls = self._calls(ROUND_CALLS, self.timeout)
        if not process.rounds:
            # An interrupted process's rounds were not interleaved with the ones to come.
            cell.processes = [*(one for one in cell.processes if one.finished), process]
        process.rounds.append([float(f"{seconds:.5g}") for seconds in calls.seconds])
        cell.status, cell.reason = "ok", ""
        cell.seconds, cell.seconds_low, cell.seconds_high = ranking.estimate(cell.processes)
        cell.first_call_seconds = cell.processes[0].first_call_seconds
        for name in ("import_seconds", "transfer_seconds"):
            times = [getattr(one, name) for one in cell.processes]
            if known := [seconds for seconds in times if seconds is not None]:
                setattr(cell, name, median(known))
        plausibility.review(cell, self.machine)
        spent, rounds = sum(map(sum, process.rounds)), len(process.rounds)
        if rounds >= ROUNDS or (rounds >= _FEWEST_ROUNDS and spent >= _ENOUGH_SECONDS):
            self._trace()
            self._probe()
            self.done = process.finished = True

    def _calls(self, most: int, timeout: float) -> Calls:
        cell, printed = self.cell, self.seat.printed
        calls: Calls = self.seat.ask(Bench.time, cell.key, most, timeout=self._limit(timeout))
        if self.seat.printed > printed:
            plausibility.set_flag(cell, "printed", True)
        worst = max(cell.theta_error or 0.0, calls.error)
        cell.theta_error = worst if math.isfinite(worst) else None
        cell.epochs = calls.epochs
        cell.peak_bytes = max(cell.peak_bytes or 0, calls.peak_bytes)
        cell.peak_device_bytes = (
            max(cell.peak_device_bytes or 0, calls.peak_device_bytes or 0) or None
        )
        if calls.fault:
            earlier = most > 1 or cell.processes
            raise Wrong(("right only some of the time: " if earlier else "") + calls.fault)
        if max(calls.seconds) > timeout:
            raise TimedOut
        return calls

    def _trace(self) -> None:
        cell = self.cell
        iterative = cell.mode == "converge" and cell.solver != "direct" and cell.epochs
        if iterative and not cell.trace and (cell.seconds or 0) < _SLOWEST_TRACE_SECONDS:
            limit = self._limit(self.timeout + self.seat.compile_seconds)
            points = self.seat.ask(Bench.trace, cell.key, cell.epochs, timeout=limit)
            if points and points[-1][0] > 3 * (cell.seconds or 0):  # watching may have compiled
                points = self.seat.ask(Bench.trace, cell.key, cell.epochs, timeout=limit)
            cell.trace = [[float(f"{at:.4g}"), epoch, float(f"{e:.3g}")] for at, epoch, e in points]

    def _probe(self) -> None:
        """On small data a cached result is not too fast to be true, so only other data shows it."""
        limit = self._limit(self.timeout)
        if self.cell.kind == "contender" and self.seat.ask(
            Bench.remembers, self.cell.key, timeout=limit
        ):
            raise Wrong("gave the same theta when y was changed: a cached or hard-coded result")

    def _limit(self, timeout: float) -> float:
        """When to kill the worker: it also needs a moment to check the result and the input."""
        values = self.cell.rows * self.cell.features
        return timeout + 0.5 + values / _SLOWEST_CHECKSUM_VALUES_PER_SECOND

    def _fail(self, error: WorkerError) -> None:
        cell = self.cell
        cell.status, cell.reason = "failed", str(error)
        if isinstance(error, Wrong):
            cell.status = "wrong"
        elif isinstance(error, Unusable):
            cell.status = "skipped"
        elif isinstance(error, TimedOut):
            cell.status, cell.reason = "timeout", f"a call took more than {self.timeout:g} s"
        elif isinstance(error, Raised) and error.kind == "FitError":
            cell.status = "diverged" if error.fit_status == "diverged" else "failed"
            cell.reason = error.message
        cell.reason = scrub(cell.reason)
        cell.seconds = cell.seconds_low = cell.seconds_high = None
        self.done = self.process.finished = True
        # Its data, or the device's memory, may be spoilt for the cells that follow.
        if cell.status != "skipped":
            self.seat.close()
