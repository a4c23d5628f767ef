"""When a run hands back to the host: for Ctrl-C, for snapshots, and to see if it is hopeless."""

import math
import time

from linbench.backends import forks
from linbench.backends.solvers.settings import Settings, Snapshot

_STRETCH_SECONDS = 0.7
# The first stretch is sized by its work, as if a step of a sweep cost this many elements.
_FIRST_STRETCH_ELEMENTS, _ELEMENTS_PER_STEP = 1_200_000_000, 3000
_CALLBACK_SECONDS = 0.2
_NEVER = 2**62


class Stretches:
    """A compiled loop cannot hear Ctrl-C, so it runs for `epochs` at a time."""

    def __init__(self, elements: int, steps: int) -> None:
        """`elements` and `steps` are those of one epoch."""
        self.epochs = max(
            1, _FIRST_STRETCH_ELEMENTS // (elements + _ELEMENTS_PER_STEP * (steps + 1))
        )

    def record(self, epochs: int, seconds: float) -> None:
        if epochs == self.epochs:
            self.epochs = max(
                1, int(epochs * _STRETCH_SECONDS / max(seconds, _STRETCH_SECONDS / 16))
            )


class Watcher:
    """Keeps the history and calls the callback."""

    def __init__(self, settings: Settings) -> None:
        self.every, self.callback = settings.history, settings.callback
        self.next_epoch = _NEVER if self.every is None and self.callback is None else 0
        self.history: list[Snapshot] = []
        self._gap, self._shown_at = 1, time.perf_counter()

    def show(self, snapshot: Snapshot) -> None:
        if self.every is not None:
            self.history.append(snapshot)
        elif time.perf_counter() - self._shown_at < _CALLBACK_SECONDS:
            self._gap *= 2
        if self.callback is not None:
            forks.allow()
            self.callback(snapshot)
        self.next_epoch = snapshot.epoch + (self.every or self._gap)
        self._shown_at = time.perf_counter()


class Progress:
    """Looks at a run each time its epochs have doubled, from `first` on, or never."""

    def __init__(self, first: int | None, slows_down: bool) -> None:
        """`slows_down` says that the run's pace can only fall, so that it can be extrapolated."""
        self.next_epoch, self.slows_down = first or _NEVER, slows_down
        self._shortfalls: list[float] = []

    def is_hopeless(self, shortfall: float, limit: int) -> bool:
        """`shortfall` is how many times too large the error is at `next_epoch`."""
        epoch, self.next_epoch = self.next_epoch, 2 * self.next_epoch
        self._shortfalls.append(shortfall)
        if len(self._shortfalls) < 3:
            return False
        *earlier, previous, latest = self._shortfalls
        if not self.slows_down:
            # Momentum and Adam oscillate, so only a long standstill tells.
            return not min(previous, latest) < min(earlier)
        if not latest < previous:
            return latest > 1
        still_needed = epoch / 2 * math.log(latest) / math.log(previous / latest)
        return still_needed > 2 * limit
