"""The parent's side of the timer: an entrant's worker, with the data and cells that it holds."""

from operator import methodcaller
from typing import Any

from linbench.bench.entrants.base import Entrant
from linbench.bench.entrants.worker import EntrantWorker
from linbench.bench.run.clock import Clock, OutOfTime
from linbench.bench.run.contender_timer import ContenderTimer
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.timer import Timer
from linbench.bench.run.worker import START_SECONDS, TimedOut, WorkerError
from linbench.bench.sessions.record import CellKey, ContenderRecord

_SLOWEST_VALUES_PER_SECOND = 5e6


class Unusable(WorkerError):
    """The entrant cannot run this cell here, through no fault of its own."""


class TimedWorker(EntrantWorker):
    def __init__(self, entrant: Entrant, clock: Clock) -> None:
        timer = ContenderTimer if entrant.users_code else Timer
        # numpy and SciPy each have a thread pool; by default one spins while the other works.
        super().__init__(entrant, {"OPENBLAS_THREAD_TIMEOUT": "18"}, timer)
        self.clock = clock
        self.warm: set[CellKey] = set()
        self.about: ContenderRecord | None = None  # asked of a contender once
        self._held: tuple[SessionData, str] | None = None
        self._start_error: WorkerError | None = None

    def ready(self, dataset: SessionData, dtype: str, solver: str) -> None:
        """Have a live worker that holds this data."""
        self.clock.require_time()
        if self._start_error:
            raise self._start_error
        try:
            self.start()
        except WorkerError as error:
            self.close()
            self._start_error = WorkerError(f"could not start: {error}")
            if error.kind == "InputError" and self.entrant.device != "cpu":
                # Another backend can use the device, but this one was built without it.
                self._start_error = Unusable(error.message)
            raise self._start_error from None
        for wanted, offered in zip((solver, dtype), self.abilities[:2], strict=True):
            if wanted not in offered:
                raise Unusable(f"has no {wanted}, only {', '.join(offered)}")
        if self._held != (dataset, dtype):
            self._held = None
            making = dataset.rows * dataset.features / _SLOWEST_VALUES_PER_SECOND
            self.call(Timer.hold, dataset, dtype, timeout=START_SECONDS + making)
            self._held = dataset, dtype

    def release(self, data_too: bool) -> None:
        """Free the memory of finished cells."""
        if self.warm or (data_too and self._held):
            try:
                self.call(methodcaller("release", data_too), timeout=START_SECONDS)
            except WorkerError:
                self.close()
        self.warm.clear()
        self._held = None if data_too else self._held

    def close(self) -> None:
        super().close()
        self._held = None
        self.warm.clear()

    def _call(self, timeout: float, *request: Any) -> Any:
        left = self.clock.left
        try:
            return super()._call(min(timeout, left), *request)
        except TimedOut:
            if left >= timeout:
                raise
            self.close()
            raise OutOfTime from None
