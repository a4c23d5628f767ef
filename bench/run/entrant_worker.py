"""The parent's handle on one implementation's worker, which it replaces when that dies."""

from collections.abc import Callable
from typing import Any

from linbench.bench.run import timer as timing
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.timer import Abilities, Bench, Implementation
from linbench.bench.run.worker import START_SECONDS, Raised, Worker, WorkerError
from linbench.bench.sessions.record import CellKey

# Their first call may compile or load kernels, which is start-up and so not under the timeout.
_COMPILING = ("numba", "jax", "torch", "triton", "dask", "jax-lstsq", "torch-lstsq", "skglm")
_SLOWEST_VALUES_PER_SECOND = 5e6


class Unusable(WorkerError):
    """The implementation cannot run this cell here, through no fault of its own."""


class Seat:
    def __init__(self, implementation: Implementation) -> None:
        self.implementation = implementation
        self.import_seconds: float | None = None
        self.open: set[CellKey] = set()  # cells that are set up and warm
        self._worker: Worker | None = None
        self._abilities: Abilities | None = None
        self._held: tuple[SessionData, str] | None = None
        self._start_error: WorkerError | None = None

    @property
    def printed(self) -> int:
        return self._worker.printed if self._worker else 0

    @property
    def compile_seconds(self) -> float:
        one = self.implementation
        return START_SECONDS if one.kind != "contender" and one.name in _COMPILING else 0.0

    def ready(self, dataset: SessionData, dtype: str, solver: str) -> None:
        """Have a live worker that holds this data."""
        if self._start_error:
            raise self._start_error
        if self._worker is None or not self._worker.alive:
            self._start()
        for wanted, offered in zip((solver, dtype), self._abilities or (), strict=False):
            if wanted not in offered:
                raise Unusable(f"has no {wanted}, only {', '.join(offered)}")
        if self._held != (dataset, dtype):
            self._held = None
            making = dataset.rows * dataset.features / _SLOWEST_VALUES_PER_SECOND
            self.ask(Bench.hold, dataset, dtype, timeout=START_SECONDS + making)
            self._held = dataset, dtype

    def ask(self, method: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        assert self._worker is not None
        try:
            return self._worker.call(timing.request, method, *arguments, timeout=timeout)
        finally:
            # A frozen client would lose its cluster.
            if self.implementation.name != "dask":
                self._worker.pause()

    def release(self, data_too: bool) -> None:
        """Free the memory of finished cells."""
        if self._worker and (self.open or (data_too and self._held)):
            try:
                self.ask(Bench.release, data_too, timeout=START_SECONDS)
            except WorkerError:
                self.close()
        self.open.clear()
        self._held = None if data_too else self._held

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = self._held = None
        self.open.clear()

    def _start(self) -> None:
        self.close()
        one = self.implementation
        # numpy and SciPy each have a thread pool; by default one spins while the other works.
        env = {"OPENBLAS_THREAD_TIMEOUT": "18"}
        if one.device == "cpu" and one.kind != "contender":
            env["JAX_PLATFORMS"] = "cpu"  # or it takes a share of a GPU that the cell does not use
        self._worker = Worker(one.threads, env)
        try:
            self.import_seconds, self._abilities = self.ask(Bench.start, one, timeout=START_SECONDS)
        except WorkerError as error:
            self.close()
            self._start_error = WorkerError(f"could not start: {error}")
            if one.device != "cpu" and isinstance(error, Raised) and error.kind == "InputError":
                # Another backend can use the device, but this one was built without it.
                self._start_error = Unusable(error.message)
            raise self._start_error from None
