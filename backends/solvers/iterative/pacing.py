"""When a run hands back to the host: for Ctrl-C, and for snapshots."""

import time

from linbench.backends import attempts, forks
from linbench.backends.solvers.iterative.patience import NEVER
from linbench.backends.solvers.settings import Settings, Snapshot

_STRETCH_SECONDS = 0.7
# The first stretch is sized by its work, as if a step of a sweep cost this many elements.
_FIRST_STRETCH_ELEMENTS, _ELEMENTS_PER_STEP = 1_200_000_000, 3000
_CALLBACK_SECONDS = 0.2


class Stretches:
    """A compiled loop cannot hear Ctrl-C, so it runs for `epochs` at a time."""

    def __init__(self, elements: int, steps: int) -> None:
        """`elements` and `steps` are those of one epoch."""
        self.epochs = max(1, _FIRST_STRETCH_ELEMENTS // (elements + _ELEMENTS_PER_STEP * steps))

    def record(self, epochs: int, seconds: float) -> None:
        if epochs == self.epochs:
            self.epochs = max(
                1, int(epochs * _STRETCH_SECONDS / max(seconds, _STRETCH_SECONDS / 16))
            )


class Watcher:
    """Keeps the history and calls the callback."""

    def __init__(self, settings: Settings) -> None:
        self.every, self.callback = settings.history, settings.callback
        self.next_epoch = NEVER if self.every is None and self.callback is None else 0
        self.history: list[Snapshot] = []
        self._gap, self._shown_at = 1, time.perf_counter()

    def show(self, snapshot: Snapshot) -> None:
        if self.every is not None:
            self.history.append(snapshot)
        elif time.perf_counter() - self._shown_at < _CALLBACK_SECONDS:
            self._gap *= 2
        if self.callback is not None:
            forks.allow()
            attempts.call_back(self.callback, snapshot)
        self.next_epoch = snapshot.epoch + (self.every or self._gap)
        self._shown_at = time.perf_counter()
