"""Caps on threads: a caller's on linbench's own kernels, and linbench's on LAPACK."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from linbench.backends import forks

# Below these sizes LAPACK starts no threads, and above them its threads repay their cost.
_LAPACK_ALONE = range(64, 2000)

# It holds for one thread of control.
current: ContextVar[int] = ContextVar("most_threads", default=2**30)


@contextmanager
def at_most(count: int) -> Iterator[None]:
    token = current.set(count)
    try:
        yield
    finally:
        current.reset(token)


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_for_blas() -> Iterator[None]:
    # The limit is the whole process's, so two callers must not restore it out of turn.
    with forks.limiting_blas, _libraries().limit(limits=1):
        yield


def of_blas() -> int:
    """How many threads BLAS may use now."""
    return min((library.num_threads for library in _libraries().lib_controllers), default=1)


def for_lapack(size: int) -> AbstractContextManager[None]:
    """OpenBLAS's threads spin for 0.1 s after a call, which would slow the next pass by half."""
    return one_for_blas() if size in _LAPACK_ALONE else nullcontext()
