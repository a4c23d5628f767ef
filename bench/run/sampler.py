"""Sampling one cell in one worker process, a round at a time."""

from dataclasses import replace
from typing import Any

from linbench.bench.analysis.conclusions import Calls, Samples, conclude
from linbench.bench.run.plan import Job
from linbench.bench.run.timed_worker import TimedWorker, Unusable
from linbench.bench.run.timer import ROUND_CALLS, Timer
from linbench.bench.run.worker import START_SECONDS, Raised, TimedOut, WorkerError
from linbench.bench.run.workloads import Workload
from linbench.bench.sessions.provenance import scrub
from linbench.bench.sessions.record import Process, Session, Status

ROUNDS = 5
# A cell that has had this much warm time stops at the fewest rounds.
_ENOUGH_SECONDS = 0.6
_FEWEST_ROUNDS = 2
_SLOWEST_TRACE_SECONDS = 5.0
_SLOWEST_CHECKSUM_VALUES_PER_SECOND = 2e7


class Wrong(WorkerError):
    """A call gave a wrong result."""


class Sampler:
    def __init__(
        self, job: Job, workload: Workload, worker: TimedWorker, session: Session, timeout: float
    ) -> None:
        self.job, self.workload, self.worker = job, workload, worker
        self.earlier, self.machine, self.timeout = job.cell, session.machine, timeout
        # Compiling or loading kernels is start-up, and so not under the timeout.
        self.first_timeout = timeout + (START_SECONDS if job.entrant.traits.compiles else 0.0)
        self.samples = Samples(Process(session.passes, finished=False))

    @property
    def done(self) -> bool:
        return self.samples.process.finished

    def step(self) -> None:
        """One more round. Whatever goes wrong becomes the cell's status."""
        cell = self.job.cell
        try:
            self.worker.ready(self.job.dataset, cell.dtype, cell.solver)
            if cell.key not in self.worker.warm:
                self._warm_up()
            self._round()
        except WorkerError as error:
            status, reason = self._failure(error)
            self._record(failure=(status, scrub(reason)))
            self._record_process(finished=True)
            # Its data, or the device's memory, may be spoilt for the cells that follow.
            if status != "skipped":
                self.worker.close()

    def _record(self, **new: Any) -> None:
        self.samples = self.samples._replace(**new)
        self.job.cell = conclude(self.earlier, self.samples, self.machine)

    def _record_process(self, **new: Any) -> None:
        self._record(process=replace(self.samples.process, **new))

    def _warm_up(self) -> None:
        key, target = self.earlier.key, self.workload.target
        self._record(accuracy=self.workload.accuracy, tolerance=target.tolerance)
        if target.design is not None:
            self._record(flags=self.samples.flags | {"predictions"})
        transfers = self._ask(self.timeout + self.first_timeout, Timer.set_up, key, self.workload)
        self.worker.warm.add(key)
        first = self._calls(1, self.first_timeout).seconds[0]
        if self.samples.process.first_call_seconds is None:
            self._record_process(
                import_seconds=self.worker.import_seconds,
                transfer_seconds=min(transfers, default=None),
                # What the first transfer spent on compiling belongs with the first call.
                first_call_seconds=first + (transfers[0] - min(transfers) if transfers else 0.0),
            )

    def _round(self) -> None:
        times = (float(f"{one:.5g}") for one in self._calls(ROUND_CALLS, self.timeout).seconds)
        rounds = (*self.samples.process.rounds, tuple(times))
        self._record_process(rounds=rounds)
        enough = len(rounds) >= _FEWEST_ROUNDS and sum(map(sum, rounds)) >= _ENOUGH_SECONDS
        if enough or len(rounds) >= ROUNDS:
            self._trace()
            # On small data a cached result is not too fast to be true: only other data shows it.
            suspect = self.job.entrant.users_code
            if suspect and self._ask(self.timeout, Timer.remembers, self.workload):
                raise Wrong("gave the same theta when y was changed: a cached or hard-coded result")
            self._record_process(finished=True)

    def _calls(self, most: int, timeout: float) -> Calls:
        printed = self.worker.printed
        calls: Calls = self._ask(timeout, Timer.time, self.earlier.key, self.workload, most)
        self._record(calls=(*self.samples.calls, calls))
        if self.worker.printed > printed:
            self._record(flags=self.samples.flags | {"printed"})
        if calls.fault:
            was_right = most > 1 or self.job.cell.processes
            raise Wrong(("right only some of the time: " if was_right else "") + calls.fault)
        if max(calls.seconds) > timeout:
            raise TimedOut
        return calls

    def _trace(self) -> None:
        cell, seconds = self.job.cell, self.job.cell.seconds or 0
        iterated = cell.mode == "converge" and cell.epochs
        if iterated and not cell.trace and seconds < _SLOWEST_TRACE_SECONDS:
            points = self._ask(self.first_timeout, Timer.trace, self.workload, cell.epochs)
            if points and points[-1][0] > 3 * seconds:  # watching may have compiled
                points = self._ask(self.first_timeout, Timer.trace, self.workload, cell.epochs)
            self._record(trace=[[float(f"{t:.4g}"), n, float(f"{e:.3g}")] for t, n, e in points])

    def _ask(self, timeout: float, *request: Any) -> Any:
        # The worker also needs a moment to check the result and the input.
        checking = self.earlier.rows * self.earlier.features / _SLOWEST_CHECKSUM_VALUES_PER_SECOND
        return self.worker.call(*request, timeout=timeout + 0.5 + checking)

    def _failure(self, error: WorkerError) -> tuple[Status, str]:
        if isinstance(error, TimedOut):
            return "timeout", f"a call took more than {self.timeout:g} s"
        if isinstance(error, Raised) and error.kind == "FitError":
            return "diverged" if error.fit_status == "diverged" else "failed", error.message
        if isinstance(error, Unusable):
            return "skipped", str(error)
        return "wrong" if isinstance(error, Wrong) else "failed", str(error)
