"""An entrant in a process of its own, which is replaced when it dies."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from linbench.bench.entrants.base import Abilities, Entrant
from linbench.bench.run.worker import KEPT_OUTPUT, START_SECONDS, Worker

_resident: Any  # in a worker: what its calls act on


def _load(entrant: Entrant, wrapper: type | None) -> tuple[Abilities, float]:
    global _resident
    _resident, began = wrapper(entrant) if wrapper else entrant, perf_counter()
    return entrant.load(), perf_counter() - began


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_resident, *arguments)


class EntrantWorker:
    """Calls act on the loaded entrant, or on a `wrapper` of it that keeps state between them."""

    def __init__(self, entrant: Entrant, env: dict[str, str], wrapper: type | None = None) -> None:
        self.entrant, self._env, self._wrapper = entrant, env, wrapper
        if entrant.device == "cpu" and not entrant.users_code:
            self._env = env | {"JAX_PLATFORMS": "cpu"}  # or it takes a share of an unused GPU
        self._workers: list[Worker] = []

    @property
    def alive(self) -> bool:
        return bool(self._workers) and self._workers[-1].alive

    @property
    def printed(self) -> int:
        return sum(worker.printed for worker in self._workers)

    @property
    def output(self) -> str:
        """The end of what it printed."""
        return "".join(worker.output for worker in self._workers)[-KEPT_OUTPUT:]

    def start(self, timeout: float = START_SECONDS) -> None:
        """Have a live process that has imported the entrant, so that no call pays for that."""
        if not self.alive:
            self.close()
            self._workers.append(self._launch())
            loaded = self._call(timeout, _load, self.entrant, self._wrapper)
            self.abilities, self.import_seconds = loaded

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        return self._call(timeout, _apply, function, *arguments)

    def close(self) -> None:
        if self._workers:
            self._workers[-1].close()

    def _launch(self) -> Worker:
        return Worker(self.entrant.threads, self._env)

    def _call(self, timeout: float, *request: Any) -> Any:
        try:
            return self._workers[-1].call(*request, timeout=timeout)
        finally:
            if not self.entrant.traits.clustered:  # a frozen client would lose its cluster
                self._workers[-1].pause()
