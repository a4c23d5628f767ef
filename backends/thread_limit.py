"""A caller's cap on the threads of linbench's own kernels. It holds for one thread of control."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current: ContextVar[int] = ContextVar("most_threads", default=2**30)


@contextmanager
def at_most(count: int) -> Iterator[None]:
    token = current.set(count)
    try:
        yield
    finally:
        current.reset(token)
