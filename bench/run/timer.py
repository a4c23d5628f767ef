"""The worker's side of a session: one implementation, its data, and the clock."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import registry
from linbench.backends.base import Backend
from linbench.bench.entrants import peers
from linbench.bench.entrants.contenders import Contender, NotTheta, as_theta
from linbench.bench.run.datasets import SessionData
from linbench.bench.run.workloads import Task
from linbench.bench.sessions import machine
from linbench.bench.sessions.record import CellKey

ROUND_SECONDS = 0.01
ROUND_CALLS = 9
_TRACE_POINTS = 16
_PARTITION_BYTES = 1 << 27


@dataclass(frozen=True)
class Implementation:
    """What one worker process runs."""

    name: str
    kind: str
    device: str = "cpu"
    threads: int = 1
    workers: int | None = None
    scheduler: str | None = None
    contender: Contender | None = None
    penalty: tuple[float, float] = (0.0, 0.0)  # for a peer


class Abilities(NamedTuple):
    solvers: tuple[str, ...]
    dtypes: tuple[str, ...]


def abilities(backend: Backend) -> Abilities:
    return Abilities(("auto", *backend.solvers), tuple(backend.dtypes))


@dataclass
class Calls:
    """Consecutive calls of one cell, each of them checked."""

    seconds: list[float] = field(default_factory=list)
    error: float = 0.0
    epochs: int | None = None
    fault: str = ""  # why the last call's result is wrong
    baseline_bytes: int = 0
    peak_bytes: int = 0
    peak_device_bytes: int | None = None


class Bench:
    """Everything that a worker keeps between requests."""

    backend: Backend | None = None
    prepare: Callable[..., Any]

    def start(self, one: Implementation) -> tuple[float, Abilities | None]:
        """Import the implementation. Returns the time taken, and what a backend can do."""
        self.one = one
        self.open: dict[CellKey, tuple[Task, Callable[[], Any]]] = {}
        if one.kind != "backend" and one.threads < machine.usable_cores():
            _confine(one.threads)
        began = perf_counter()
        if one.contender:
            self.function = one.contender.load()
        elif one.kind == "peer":
            self.function = peers.load(one.name, *one.penalty, one.device)
        else:
            self._start_backend()
        return perf_counter() - began, abilities(self.backend) if self.backend else None

    def _start_backend(self) -> None:
        from linbench.model import fitting

        where: dict[str, Any] = {"backend": self.one.name, "device": self.one.device}
        self.function = partial(fitting.fit, **where)
        self.prepare = partial(fitting.prepare, **where)
        if self.one.name == "dask":
            from linbench.backends.cluster import connect

            self.cluster = ExitStack()
            self.client = self.cluster.enter_context(connect(self.one.scheduler, self.one.workers))
        self.backend = registry.load(self.one.name, self.one.device)

    def hold(self, dataset: SessionData, dtype: str) -> None:
        self.release(True)
        if self.one.name == "dask":
            self.X, self.y = _distribute(self.client, dataset, dtype)
        else:
            self.X, self.y = dataset.part(0, dataset.rows, dtype)
        self.checksum = self._checksum()

    def release(self, data_too: bool) -> None:
        self.open.clear()
        if data_too:
            self.X = self.y = None
        if self.one.device != "cpu" and (torch := sys.modules.get("torch")):
            torch.cuda.empty_cache()  # other workers share the device

    def set_up(self, key: CellKey, task: Task) -> list[float]:
        """Make the cell ready. In `epochs` mode, returns a cold and a warm transfer's times."""
        self.open[key] = task, partial(self._from_host, task.options)
        self.baseline = machine.reset_peak_memory()
        times = []
        for _ in range(2 if key.mode == "epochs" else 0):
            del self.open[key]
            began = perf_counter()
            self.open[key] = task, self.prepare(self.X, self.y, **task.options).solve
            times.append(perf_counter() - began)
        return times

    def time(self, key: CellKey, most: int) -> Calls:
        """Up to `most` calls, for about the length of a round."""
        task, call = self.open[key]
        calls = Calls(baseline_bytes=self.baseline)
        machine.reset_peak_memory()
        if self.backend:
            self.backend.reset_peak_memory()
        while not calls.fault and len(calls.seconds) < most and sum(calls.seconds) < ROUND_SECONDS:
            began = perf_counter()
            try:
                result = call()
                theta = as_theta(result.theta if self.backend else result, key.features)
            except NotTheta as error:
                calls.fault, calls.error = str(error), np.inf
                break
            calls.seconds.append(perf_counter() - began)
            calls.epochs = int(result.epochs) if self.backend else None
            _judge(calls, theta, task)
        calls.peak_bytes = machine.peak_memory()
        calls.peak_device_bytes = self.backend.peak_device_bytes() if self.backend else None
        if self._checksum() != self.checksum:
            calls.fault = "changed its input"
        return calls

    def trace(self, key: CellKey, epochs: int) -> list[list[float]]:
        """Seconds, epoch and error along one more fit, which is not among the timed calls."""
        task, _ = self.open[key]
        seen = []
        watch = {
            "history": -(-epochs // _TRACE_POINTS),
            "callback": lambda snapshot: seen.append((perf_counter(), snapshot)),
        }
        began = perf_counter()
        self._from_host(task.options | watch)
        points = [[at - began, one.epoch, task.target.error(one.theta)] for at, one in seen]
        return [point for point in points if np.isfinite(point[2])]

    def remembers(self, key: CellKey) -> bool:
        """Whether a function keeps to its theta when y is negated, which must negate theta."""
        target = self.open[key][0].target
        self.y *= -1
        try:
            with suppress(Exception):  # a function that refuses the new data has not ignored it
                theta = as_theta(self._from_host({}), key.features)
                return target.error(theta) <= target.tolerance < target.error(-theta)
            return False
        finally:
            self.y *= -1

    def _from_host(self, options: dict[str, Any]) -> Any:
        if self.backend:
            return self.function(self.X, self.y, **options)
        # New views, so that a function which reshapes its arguments harms no later call.
        return self.function(self.X.view(), self.y.view())

    def _checksum(self) -> int:
        return zlib.crc32(self.X.data, zlib.crc32(self.y.data)) if self.one.name != "dask" else 0


def _judge(calls: Calls, theta: np.ndarray, task: Task) -> None:
    error, tolerance = task.target.error(theta), task.target.tolerance
    calls.error = max(calls.error, error)
    what = "theta is" if task.target.design is None else "its predictions are"
    if not np.isfinite(theta).all():
        calls.fault = "theta holds NaN or infinity"
    elif error > tolerance:
        calls.fault = f"{what} off by {error:.1e}, against a tolerance of {tolerance:.1e}"
    elif calls.epochs != task.options.get("epochs", calls.epochs):
        calls.fault = f"ran {calls.epochs} epochs in place of {task.options['epochs']}"


def _confine(cores: int) -> None:
    """Bind libraries that heed none of the usual thread variables."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])


def _distribute(client: Any, dataset: SessionData, dtype: str) -> tuple[Any, Any]:
    """Dask arrays whose partitions are made by the workers, and stay in their memory."""
    import dask
    import dask.array as da
    from distributed import wait

    workers = max(1, len(client.nthreads()))
    size = 8 * dataset.rows * (dataset.features + 1)
    count = min(dataset.rows, workers * -(-size // (workers * _PARTITION_BYTES)))
    edges = [dataset.rows * index // count for index in range(count + 1)]
    source = dask.delayed(dataset, traverse=False)
    Xs, ys = [], []
    for start, stop in pairwise(edges):
        part = source.part(start, stop, dtype)
        Xs.append(da.from_delayed(part[0], (stop - start, dataset.features), dtype))
        ys.append(da.from_delayed(part[1], (stop - start,), dtype))
    X, y = client.persist([da.concatenate(Xs), da.concatenate(ys)])
    wait([X, y])
    return X, y


_bench = Bench()


def request(method: Callable[..., Any], *arguments: Any) -> Any:
    """Call a method of this process's one Bench."""
    return method(_bench, *arguments)
