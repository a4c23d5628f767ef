"""Rows that live in parts on a Dask cluster: shielding its start, counting and sampling them."""

import operator
import signal
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

import distributed
import numpy as np

from linbench import Fit, Partitions
from linbench.backends.data import Data
from linbench.model.workflow.request import Listener

_SAMPLE_ROWS = 200_000
_SAMPLE_VALUES = 5_000_000

Rows = tuple[np.ndarray, np.ndarray]


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Ctrl-C waits for the block's end, and never reaches the processes started in it.

    A terminal signals the workers too, each of which would print a traceback, and Dask cannot
    close a cluster that has half started.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # Starting this helper unblocks the signal in whichever thread first needs it.
    resource_tracker.ensure_running()
    arrived: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: arrived.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if arrived:
            signal.raise_signal(signal.SIGINT)


@dataclass(frozen=True)
class _Announced:
    load: Callable[[], Rows]
    topic: str

    def __call__(self) -> Rows:
        rows = self.load()
        with suppress(ValueError):  # not on a worker
            distributed.get_worker().log_event(self.topic, None)
        return rows


def counted(parts: Partitions, client: Any, listener: Listener) -> Partitions:
    """The same parts, each of which moves `listener` on when a worker has read it."""
    topic = f"linbench-{uuid.uuid4().hex}"
    client.subscribe_topic(topic, lambda _: listener.part_read(len(parts.loaders)))
    return Partitions([_Announced(load, topic) for load in parts.loaders])


def sample(parts: Partitions, fit: Fit) -> Rows:
    """A bounded number of rows, each drawn with the same chance."""
    share = min(_SAMPLE_ROWS, _SAMPLE_VALUES / len(fit.coef)) / fit.rows
    drawn = parts.reduce(partial(_draw, share, fit.options.seed), operator.add)
    X, y = map(np.concatenate, zip(*drawn, strict=True))
    return X, y


def _draw(share: float, seed: int, data: Data, index: int) -> list[Rows]:
    kept = np.random.default_rng([seed, 3, index]).random(len(data.x)) < share
    return [(data.x[kept], data.y[kept, 0])]
