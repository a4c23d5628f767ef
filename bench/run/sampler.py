"""Sampling one cell in one worker process, a round at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from typing import Any

from linbench.bench.analysis.conclusions import Calls, Samples, conclude
from linbench.bench.diagnosis.causes import cause_of
from linbench.bench.run.plan import Job
from linbench.bench.run.timed_worker import TimedWorker, Unusable
from linbench.bench.run.timer import ROUND_CALLS, Timer
from linbench.bench.run.worker import START_SECONDS, Raised, TimedOut, WorkerError
from linbench.bench.run.workloads import Workload
from linbench.bench.sessions.provenance import scrub
from linbench.bench.sessions.record import Machine, Process, Status

ROUNDS, THOROUGH_ROUNDS = 5, 12
# A cell that has had this much warm time stops at the fewest rounds.
_ENOUGH_SECONDS = 0.6
_FEWEST_ROUNDS = 2
_MOST_ROUNDS, _MOST_SECONDS = 30, 2.0  # for a cell in doubt
_SLOWEST_TRACE_SECONDS = 5.0
_STATUSES: dict[str, Status] = {"diverged": "diverged", "not converged": "failed"}
_SLOWEST_VARYING_VALUES_PER_SECOND = 1e7


class Wrong(WorkerError):
    """A call gave a wrong result."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Sampler:
    enough_seconds = _ENOUGH_SECONDS

    def __init__(
        self,
        job: Job,
        workload: Workload,
        worker: TimedWorker,
        process: Process,
        rounds: int,
        machine: Machine,
        timeout: float,
    ) -> None:
        self.job, self.workload, self.worker, self.most_rounds = job, workload, worker, rounds
        self.earlier, self.machine, self.timeout = job.cell, machine, timeout
        # Compiling or loading kernels is start-up, and so not under the timeout.
        self.first_timeout = timeout + (START_SECONDS if job.entrant.traits.compiles else 0.0)
        self.samples = Samples(process)
        self.calls_worth = 2 if job.cell.mode == "epochs" else 1  # with an untimed set-up
        self.warming_seconds = 0.0  # compilation that came before the first call

    @property
    def done(self) -> bool:
        return self.samples.process.finished

    def warm_up(self) -> None:
        with self._recording_failure():
            self._be_warm()

    def round(self) -> None:
        with self._recording_failure():
            self._be_warm()  # another of its cells may have cost the entrant its worker
            self._round()

    @property
    def can_go_on(self) -> bool:
        rounds = self.samples.process.rounds
        affordable = len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _MOST_SECONDS
        return affordable and self.job.cell.status == "ok"

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        """Whatever goes wrong becomes the cell's status."""
        try:
            yield
        except WorkerError as error:
            self._record_failure(error)
            self._look_into(error)
            # Its data, or the device's memory, may be spoilt for the cells that follow.
            if not isinstance(error, Unusable):
                self.worker.close()

    def _record_failure(self, error: WorkerError) -> None:
        status, reason = self._failure(error)
        cause = error.cause if isinstance(error, Wrong) else cause_of(error)
        self._record(failure=(status, scrub(reason)), cause="" if status == "skipped" else cause)
        self._record_process(finished=True)

    def _look_into(self, error: WorkerError) -> None:
        """Learn more of a failure that is already recorded, while the worker still lives."""

    def _settle_workload(self) -> None:
        """Fit the workload to the entrant, in a worker that holds the data."""

    def _record(self, **new: Any) -> None:
        self.samples = self.samples._replace(**new)
        self.job.cell = conclude(self.earlier, self.samples, self.machine)

    def _record_process(self, **new: Any) -> None:
        self._record(process=replace(self.samples.process, **new))

    def _be_warm(self) -> None:
        key = self.earlier.key
        self.worker.ready(self.job.dataset, key.dtype, key.solver)
        if key in self.worker.warm:
            return
        self._settle_workload()
        target = self.workload.target
        self._record(accuracy=self.workload.accuracy, tolerance=target.tolerance)
        if target.design is not None:
            self._record(flags=self.samples.flags | {"predictions"})
        self._ask(self.timeout, Timer.set_up, key, self.workload)
        self.worker.warm.add(key)
        self._calls(1, self.first_timeout)

    def _round(self) -> None:
        times = (float(f"{one:.5g}") for one in self._calls(ROUND_CALLS, self.timeout).seconds)
        rounds = (*self.samples.process.rounds, tuple(times))
        first, *later = self.samples.calls
        transfers = [seconds for calls in later for seconds in calls.transfers]
        # What the first transfer spent on compiling belongs with the first call.
        compiling = max(0.0, first.transfers[0] - median(transfers)) if transfers else 0.0
        self._record_process(
            rounds=rounds,
            import_seconds=self.worker.import_seconds,
            transfer_seconds=median(transfers) if transfers else None,
            first_call_seconds=first.seconds[0] + compiling + self.warming_seconds,
        )
        warm_seconds = sum(map(sum, rounds)) + sum(transfers)
        enough = len(rounds) >= _FEWEST_ROUNDS and warm_seconds >= self.enough_seconds
        if enough or len(rounds) >= self.most_rounds:
            self._record_process(finished=True)
            self._trace()

    def _calls(self, most: int, timeout: float) -> Calls:
        printed, key = self.worker.printed, self.earlier.key
        calls: Calls = self._ask(timeout * self.calls_worth, Timer.time, key, self.workload, most)
        self._record(calls=(*self.samples.calls, calls))
        if self.worker.printed > printed:
            self._record(flags=self.samples.flags | {"printed"})
        if calls.fault:
            was_right = most > 1 or self.job.cell.processes
            reason = ("it is right only some of the time: " if was_right else "") + calls.fault
            raise Wrong(reason, calls.cause)
        if max(calls.seconds) > timeout:
            raise TimedOut
        return calls

    def _trace(self) -> None:
        cell, seconds = self.job.cell, self.job.cell.seconds or 0
        untraced = cell.mode == "converge" and not cell.trace
        if untraced and cell.epochs and seconds < _SLOWEST_TRACE_SECONDS:
            points = self._watched(cell.epochs, seconds)
            self._record(trace=[[float(f"{t:.4g}"), n, float(f"{e:.3g}")] for t, n, e in points])

    def _watched(self, epochs: int, seconds: float) -> list[list[float]]:
        points = self._ask(self.first_timeout, Timer.trace, self.workload, epochs)
        if points and points[-1][0] > 3 * seconds:  # watching may have compiled
            points = self._ask(self.first_timeout, Timer.trace, self.workload, epochs)
        return points

    def _ask(self, timeout: float, *request: Any) -> Any:
        # The worker also needs a moment to make the data, and to check it and the result.
        varying = self.earlier.rows * self.earlier.features / _SLOWEST_VARYING_VALUES_PER_SECOND
        return self.worker.call(*request, timeout=timeout + 0.5 + varying)

    def _failure(self, error: WorkerError) -> tuple[Status, str]:
        if isinstance(error, TimedOut):
            return "timeout", f"a call took more than {self.timeout:g} s"
        if isinstance(error, Raised) and error.kind == "FitError":
            return "diverged" if error.fit_status == "diverged" else "failed", error.message
        if isinstance(error, Unusable):
            return "skipped", str(error)
        if isinstance(error, Wrong):
            return _STATUSES.get(error.cause, "wrong"), str(error)
        return "diverged" if cause_of(error) == "diverged" else "failed", str(error)
