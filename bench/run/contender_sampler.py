"""Sampling a contender's cell, and finding the cause when it fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Real
from typing import Any

from linbench.bench.diagnosis.case import Diagnosis
from linbench.bench.diagnosis.causes import AMPLE_IN_FLOAT32, CHANGES_INPUT, single_precision
from linbench.bench.diagnosis.habits import Habits, habits_in
from linbench.bench.diagnosis.schedule import Choice
from linbench.bench.diagnosis.state import KEPT_STATISTIC
from linbench.bench.diagnosis.steps import Steps
from linbench.bench.entrants.contenders import Contender, origins
from linbench.bench.run.contender_timer import ContenderTimer
from linbench.bench.run.sampler import Sampler, Wrong
from linbench.bench.run.timed_worker import Unusable
from linbench.bench.run.variants import Leeway
from linbench.bench.run.worker import START_SECONDS, WorkerError
from linbench.bench.sessions.provenance import scrub
from linbench.bench.sessions.record import ContenderRecord

# A whole fit is called many times, so one for which we choose the epochs must be far shorter.
_SHARE_OF_TIMEOUT = 0.1
# A search for a schedule, a cause or a trace may take as long as this many calls.
_CALLS_WORTH = 4
_KEPT_CHARACTERS = 1000
_FINEST_IN_FLOAT32 = 1e-6


class _Diagnosed(Wrong):
    def __init__(self, found: Diagnosis, fault: str = "") -> None:
        super().__init__(found.with_fault(fault), found.cause)


class ContenderSampler(Sampler):
    _called = False

    def warm_up(self) -> None:
        super().warm_up()
        self._note_origins()

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        self._printed = self.worker.printed
        with super()._recording_failure():
            yield
            self._keep_output()

    def _keep_output(self) -> None:
        if new := self.worker.printed - self._printed:
            lines = self.worker.output[-min(new, _KEPT_CHARACTERS) :].splitlines()
            self._record(output="\n".join(map(scrub, lines)))

    def _note_origins(self) -> None:
        """Its libraries are known only after a call, which may import more."""
        contender, worker, habits = self.job.entrant, self.worker, self.job.habits or Habits()
        assert isinstance(contender, Contender)
        if self.earlier.processes or self.job.about:
            return
        if not worker.about and worker.alive and self._called:
            with suppress(WorkerError):
                versions, commit = worker.call(ContenderTimer.provenance, timeout=START_SECONDS)
                worker.about = ContenderRecord(versions, commit, habits.steps.text)
        about = worker.about or ContenderRecord(
            {}, origins.commit(contender.source), habits.steps.text
        )
        self.job.about = about

    def _settle_workload(self) -> None:
        job = self.job
        if not job.habits:
            job.habits = habits_in(self.worker, self.timeout, ContenderTimer.observe)
            self.worker.ready(job.dataset, job.cell.dtype, job.cell.solver)  # if that cost it
        habits = job.habits
        if habits.keeps_statistics:
            raise _Diagnosed(Diagnosis("keeps state", KEPT_STATISTIC))
        self._ask(self.timeout, ContenderTimer.adopt, habits)
        if habits.sets_up:
            self.calls_worth = 2
            self._flag("set-up" if habits.untimed_set_up else "timed set-up")
        if habits.steps.single and job.cell.dtype == "float64":
            self._flag("float32")
        self._called = job.cell.mode == "converge"
        if job.cell.mode == "epochs":
            self._follow(self._fixed_schedule(habits.steps))
        elif habits.iterative:
            self._follow(self._whole_schedule())
        self._called = True

    def _flag(self, flag: str) -> None:
        self._record(flags=self.samples.flags | {flag})

    def _follow(self, choice: Choice) -> None:
        self.workload = self.workload._replace(options=self.workload.options | choice.schedule)
        self.warming_seconds = choice.warming_seconds
        if isinstance(rate := choice.schedule["learning_rate"], Real) and 0 < float(rate) < 1e30:
            self._record(learning_rate=float(rate))

    def _fixed_schedule(self, steps: Steps) -> Choice:
        cell, target, asked = self.earlier, self.workload.target, self.workload.asked_tolerance or 0
        if steps.flaw:
            raise _Diagnosed(steps.flaw)
        if not steps.descent or steps.descent.method != cell.solver:
            raise Unusable(f"it {steps.text or 'has no parameters epochs and learning_rate'}")
        allowed = steps.descent.allowance
        if "float32" in self.samples.flags:
            if asked < _FINEST_IN_FLOAT32:
                raise _Diagnosed(single_precision())
            allowed = AMPLE_IN_FLOAT32
        target = replace(target, tolerance=max(target.tolerance, allowed))
        self.workload = self.workload._replace(target=target, leeway=Leeway(row_order=True))
        return self._ask(START_SECONDS, ContenderTimer.fix_steps, cell.key, self.workload)

    def _whole_schedule(self) -> Choice:
        cell, seconds = self.job.cell, _SHARE_OF_TIMEOUT * self.timeout
        if cell.epochs and cell.learning_rate:
            return Choice({"epochs": cell.epochs, "learning_rate": cell.learning_rate})
        choice: Choice = self._search(ContenderTimer.choose, cell.key, self.workload, seconds)
        if not choice.cut_short:
            return choice
        if found := self._search(ContenderTimer.fault_on_easy_data):
            raise _Diagnosed(found)
        self._flag("predicted")
        raise Unusable(
            f"predicted to take over a tenth of --timeout ({seconds:g} s): {choice.cut_short}; "
            "a wider --tolerance needs fewer"
        )

    def _search(self, *request: object) -> Any:
        return self._ask(_CALLS_WORTH * self.timeout, *request)

    def _watched(self, epochs: int, seconds: float) -> list[list[float]]:
        with suppress(WorkerError):  # it may refuse so few epochs, which is no fault
            return self._search(ContenderTimer.trace, self.workload, epochs)
        return []

    def _look_into(self, error: WorkerError) -> None:
        self._keep_output()
        self._note_origins()
        if type(error) is not Wrong or error.cause == "not theta":
            return
        with suppress(WorkerError):  # then the fault stands as it was measured
            found = CHANGES_INPUT
            if error.cause != found.cause:
                found = self._search(ContenderTimer.diagnose, self.earlier.key, self.workload)
            self._record_failure(_Diagnosed(found or Diagnosis(error.cause), str(error)))
            if self.samples.cause == "not converged":
                self._trace()
