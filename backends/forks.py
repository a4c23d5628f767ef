"""What a fork waits for.

A forked child has one thread, so whatever another thread had locked or left half done stays so for
ever. And OpenBLAS hangs the parent if it forks while another thread is in a threaded call.
"""

# Hooks run latest first, and logging's holds a lock that imports need. So it must come before ours.
import logging  # noqa: F401
import os
import threading
import time

# A process with another id is a forked child.
FIRST_PID = os.getpid()

# A module's own lock is held for as long as its import takes.
importing = threading.RLock()
# So are Numba's locks while it compiles or loads a kernel.
compiling = threading.RLock()
# The limit on BLAS's threads is the whole process's.
limiting_blas = threading.RLock()
# A fork must know of the pipes to the child that compiles, to close its copies.
feeding_child = threading.RLock()

_door = threading.RLock()
_computing: set[int] = set()


class PutOff:
    """A block whose end other threads' forks wait for. One that already waits goes first.

    It must not run the caller's code, which could be waiting for the fork, before `allow`.
    """

    def __enter__(self) -> None:
        allow()
        with _door:
            _computing.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        allow()


def allow() -> None:
    """Stop putting forks off for this thread, whatever blocks it is in."""
    _computing.discard(threading.get_ident())


def _wait_for_others() -> None:
    _door.acquire()
    while _computing - {threading.get_ident()}:
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    for _lock in feeding_child, limiting_blas, compiling, importing, _door:
        os.register_at_fork(
            before=_wait_for_others if _lock is _door else _lock.acquire,
            after_in_parent=_lock.release,
            after_in_child=_lock.release,
        )
