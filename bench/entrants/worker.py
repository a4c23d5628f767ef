"""An entrant in a process of its own, which is replaced when it dies."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from linbench.bench.entrants.base import Abilities, Entrant
from linbench.bench.run.worker import START_SECONDS, Worker

_resident: Entrant  # in a worker: the entrant, with all that it has imported


def _load(entrant: Entrant) -> tuple[Abilities, float]:
    global _resident
    _resident, began = entrant, perf_counter()
    return entrant.load(), perf_counter() - began


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_resident, *arguments)


class EntrantWorker:
    def __init__(self, entrant: Entrant, env: dict[str, str]) -> None:
        self.entrant, self._env = entrant, env
        if entrant.device == "cpu" and not entrant.users_code:
            self._env = env | {"JAX_PLATFORMS": "cpu"}  # or it takes a share of an unused GPU
        self._workers: list[Worker] = []

    @property
    def printed(self) -> int:
        return sum(worker.printed for worker in self._workers)

    def start(self) -> None:
        """Have a live process that has imported the entrant, so that no call pays for that."""
        if not self._workers or not self._workers[-1].alive:
            self.close()
            self._workers.append(Worker(self.entrant.threads, self._env))
            self.abilities, self.import_seconds = self._call(START_SECONDS, _load, self.entrant)

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        """`function(entrant, *arguments)` in the process, or a WorkerError."""
        return self._call(timeout, _apply, function, *arguments)

    def close(self) -> None:
        if self._workers:
            self._workers[-1].close()

    def _call(self, timeout: float, *request: Any) -> Any:
        try:
            return self._workers[-1].call(*request, timeout=timeout)
        finally:
            if not self.entrant.traits.clustered:  # a frozen client would lose its cluster
                self._workers[-1].pause()
