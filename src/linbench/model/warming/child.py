"""The process that `children` starts. It is run as a script, and so imports little until it must.

Each line of its input is a pickled job, in hexadecimal, and it answers each with a line.
"""

import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue


def _read(lines: SimpleQueue[str]) -> None:
    """The input ends when the parent does, however that came about."""
    try:
        for line in sys.stdin:
            lines.put(line)
    finally:
        os._exit(0)


def _wait_for_turn(folder: str) -> None:
    """However many processes fit, one compiles for them at a time."""
    os.makedirs(folder, exist_ok=True)
    with suppress(ImportError, OSError):  # not every system or file system has locks
        import fcntl

        fcntl.flock(os.open(os.path.join(folder, "lock"), os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)


def main() -> None:
    lines: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_read, args=(lines,), daemon=True).start()
    answers = os.dup(1)
    os.dup2(2, 1)
    in_background, folder, *sys.path = sys.argv[1:]
    if int(in_background):
        with suppress(AttributeError, OSError):
            os.nice(10)  # at 19, fits that keep every core busy would starve it for minutes
        _wait_for_turn(folder)
    from linbench.backends.numba_backend import cache_files

    if str(cache_files.writable_home()) != folder:
        return  # the source has changed since the parent read it
    while True:
        with suppress(Exception):  # the parent then keeps that work on numpy
            pickle.loads(bytes.fromhex(lines.get()))()
        os.write(answers, b"\n")


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(1)
