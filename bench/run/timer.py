"""The worker's side of a session: one entrant, its data, and the clock."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from linbench.bench.analysis.conclusions import Calls
from linbench.bench.entrants.base import Answer, Entrant, NotTheta, as_theta
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.variants import Variant, variants
from linbench.bench.run.workloads import Workload
from linbench.bench.sessions import machine
from linbench.bench.sessions.record import CellKey

ROUND_SECONDS = 0.01
ROUND_CALLS = 9
_TRACE_POINTS = 16


def _has_room(calls: int, seconds: float) -> bool:
    """The first call after a pause may wait for its threads to wake. A median of three hides it."""
    return not calls or seconds < ROUND_SECONDS * (3 if calls < 3 else 1)


class Timer:
    """Everything that a worker keeps between requests."""

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.variants: dict[CellKey, Iterator[Variant]] = {}
        self.last_theta: dict[CellKey, np.ndarray] = {}
        self.held: Any = None
        self.given: Any = None

    def hold(self, dataset: SessionData, dtype: str) -> None:
        self.release(True)
        self.held = self.entrant.hold(dataset, dtype)
        # A cluster's partitions are out of this process's reach.
        self.local = isinstance(self.held[0], np.ndarray)
        self.given = tuple(one.copy() for one in self.held) if self.local else None

    def release(self, data_too: bool) -> None:
        self.variants.clear()
        if data_too:
            self.held = self.given = None
        if self.entrant.device != "cpu" and (torch := sys.modules.get("torch")):
            torch.cuda.empty_cache()  # other workers share the device

    def set_up(self, key: CellKey, workload: Workload) -> None:
        self.baseline = machine.reset_peak_memory() - self._harness_bytes()
        # Unseeded, or a cache on disk would know the data from an earlier session.
        random = np.random.default_rng()
        self.variants[key] = variants(workload.target, workload.leeway, key.rows, key.dtype, random)

    def time(self, key: CellKey, workload: Workload, most: int) -> Calls:
        """Up to `most` calls, for about the length of a round, each on data of its own."""
        seconds: list[float] = []
        transfers: list[float] = []
        worst, epochs, fault, cause = 0.0, None, "", ""
        machine.reset_peak_memory()
        self.entrant.reset_peak_memory()
        started = perf_counter()
        while len(seconds) < most and _has_room(len(seconds), perf_counter() - started):
            variant = next(self.variants[key])
            call = self._staged(key, variant, workload.options, transfers)
            began = perf_counter()
            try:
                answer = call()
                seconds.append(perf_counter() - began)
                epochs = None if answer.epochs is None else int(answer.epochs)
                theta = as_theta(answer.theta, key.features)
                error, fault = self._judge(key, workload, variant, Answer(theta, epochs))
                cause = "wrong step" if key.mode == "epochs" else "wrong answer"
                if fault and np.array_equal(theta, self.last_theta.get(key, ())):
                    fault = "gave its last theta for new data: a cached or hard-coded result"
                    cause = "keeps state"
                self.last_theta[key] = theta
            except NotTheta as malformed:
                error, fault, cause = np.inf, str(malformed), "not theta"
            del call  # and with it any copy of the data, before the next is made
            worst = max(worst, error)
            if self.local and not variant.is_in(self._source(key), self.given):
                fault, cause = "it changed its input", "changes input"
            if fault:
                break
        peak = machine.peak_memory() - self._harness_bytes()
        memory = self.baseline, peak, self.entrant.peak_device_bytes()
        return Calls(
            tuple(seconds), worst, epochs, fault, *memory, tuple(transfers), fault and cause
        )

    def trace(self, workload: Workload, epochs: int) -> list[list[float]]:
        """Seconds, epoch and error along one more fit, which is not among the timed calls."""
        seen = []
        watch = {
            "history": -(-epochs // _TRACE_POINTS),
            "callback": lambda snapshot: seen.append((perf_counter(), snapshot)),
        }
        (X, y), began = self.held, perf_counter()
        self.entrant.fit(X, y, workload.options | watch)
        points = [[at - began, one.epoch, workload.target.error(one.theta)] for at, one in seen]
        return [point for point in points if np.isfinite(point[2])]

    def _staged(
        self, key: CellKey, variant: Variant, options: dict[str, Any], transfers: list[float]
    ) -> Callable[[], Answer]:
        """The call to time. The time of any set-up that is not part of it joins `transfers`."""
        X, y = self._varied(key, variant)
        if key.mode != "epochs":
            return partial(self.entrant.fit, X, y, options)
        if "start" in options:
            options = options | {"start": variant.theta(options["start"])}
        began = perf_counter()
        call = self.entrant.prepare(X, y, options)
        transfers.append(perf_counter() - began)
        return call

    def _source(self, key: CellKey) -> Any:
        """The X and y whose variants this cell's calls get."""
        return self.held

    def _varied(self, key: CellKey, variant: Variant) -> tuple[Any, Any]:
        self.given = self.given if self.local else None  # so that a cluster frees it first
        X, y = self.given = self.entrant.vary(variant, self._source(key), self.given)
        # New views, so that a function which reshapes its arguments harms no later call.
        return X[:], y[:]

    def _judge(
        self, key: CellKey, workload: Workload, variant: Variant, answer: Answer
    ) -> tuple[float, str]:
        return workload.judge(variant.original(answer.theta), answer.epochs)

    def _harness_bytes(self) -> int:
        """The original data, which a user's program would not hold beside its own."""
        return sum(one.nbytes for one in self.held) if self.local else 0
