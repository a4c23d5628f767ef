"""Running `prange` in somebody else's process."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import numba

from linbench.backends import forks
from linbench.backends.numba_backend import threads

# Elements for each thread at which one more starts to pay, measured on two cores.
_ELEMENTS_PER_THREAD = 10_000
# The `workqueue` layer aborts the process if two threads run parallel code at once.
_turn = threading.Lock()


@cache
def _start() -> None:
    """Numba would do this on meeting parallel code, and fix multiprocessing's start method."""
    with forks.compiling:
        chosen = multiprocessing.get_start_method(allow_none=True)
        numba.get_num_threads()
        multiprocessing.set_start_method(chosen, force=True)


def count(elements: int) -> int:
    """How many threads a loop may use. OpenMP kills a forked child that uses any."""
    return threads.count(elements, _ELEMENTS_PER_THREAD) if os.getpid() == forks.FIRST_PID else 1


@contextmanager
def using(count: int) -> Iterator[None]:
    """Around a call that may compile parallel code, and that runs on `count` threads."""
    # Forks wait, so that no child inherits the lock held.
    with forks.PutOff(), _turn if count > 1 else nullcontext():
        _start()
        yield
