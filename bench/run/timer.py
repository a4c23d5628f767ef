"""The worker's side of a session: one entrant, its data, and the clock."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from linbench.bench.analysis.conclusions import Calls
from linbench.bench.entrants.base import Answer, Entrant, NotTheta, as_theta
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.workloads import Workload
from linbench.bench.sessions import machine
from linbench.bench.sessions.record import CellKey

ROUND_SECONDS = 0.01
ROUND_CALLS = 9
_TRACE_POINTS = 16


class Timer:
    """Everything that a worker keeps between requests."""

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.prepared: dict[CellKey, Callable[[], Answer]] = {}

    def hold(self, dataset: SessionData, dtype: str) -> None:
        self.release(True)
        self.X, self.y = self.entrant.hold(dataset, dtype)
        self.checksum = self._checksum()

    def release(self, data_too: bool) -> None:
        self.prepared.clear()
        if data_too:
            self.X = self.y = None
        if self.entrant.device != "cpu" and (torch := sys.modules.get("torch")):
            torch.cuda.empty_cache()  # other workers share the device

    def set_up(self, key: CellKey, workload: Workload) -> list[float]:
        """Make the cell ready. In `epochs` mode, returns a cold and a warm transfer's times."""
        self.baseline = machine.reset_peak_memory()
        times = []
        for _ in range(2 if key.mode == "epochs" else 0):
            self.prepared.pop(key, None)
            began = perf_counter()
            self.prepared[key] = self.entrant.prepare(self.X, self.y, workload.options)
            times.append(perf_counter() - began)
        return times

    def time(self, key: CellKey, workload: Workload, most: int) -> Calls:
        """Up to `most` calls, for about the length of a round."""
        seconds: list[float] = []
        worst, epochs, fault = 0.0, None, ""
        machine.reset_peak_memory()
        self.entrant.reset_peak_memory()
        while not fault and len(seconds) < most and sum(seconds) < ROUND_SECONDS:
            call = self.prepared.get(key) or self._whole_fit(workload.options)
            began = perf_counter()
            try:
                answer = call()
                seconds.append(perf_counter() - began)
                epochs = None if answer.epochs is None else int(answer.epochs)
                error, fault = workload.judge(as_theta(answer.theta, key.features), epochs)
            except NotTheta as malformed:
                error, fault = np.inf, str(malformed)
            worst = max(worst, error)
        memory = self.baseline, machine.peak_memory(), self.entrant.peak_device_bytes()
        if self._checksum() != self.checksum:
            fault = "changed its input"
        return Calls(tuple(seconds), worst, epochs, fault, *memory)

    def trace(self, workload: Workload, epochs: int) -> list[list[float]]:
        """Seconds, epoch and error along one more fit, which is not among the timed calls."""
        seen = []
        watch = {
            "history": -(-epochs // _TRACE_POINTS),
            "callback": lambda snapshot: seen.append((perf_counter(), snapshot)),
        }
        began = perf_counter()
        self.entrant.fit(self.X, self.y, workload.options | watch)
        points = [[at - began, one.epoch, workload.target.error(one.theta)] for at, one in seen]
        return [point for point in points if np.isfinite(point[2])]

    def remembers(self, workload: Workload) -> bool:
        """Whether a function keeps to its theta when y is negated, which must negate theta."""
        target = workload.target
        self.y *= -1
        try:
            with suppress(Exception):  # a function that refuses the new data has not ignored it
                theta = self._whole_fit(workload.options)().theta
                return target.error(theta) <= target.tolerance < target.error(-theta)
            return False
        finally:
            self.y *= -1

    def _whole_fit(self, options: dict[str, Any]) -> Callable[[], Answer]:
        # New views, so that a function which reshapes its arguments harms no later call.
        return partial(self.entrant.fit, self.X[:], self.y[:], options)

    def _checksum(self) -> list[int]:
        """Of the arrays in this process: a cluster's partitions are out of its reach."""
        return [zlib.crc32(one.data) for one in (self.X, self.y) if isinstance(one, np.ndarray)]
