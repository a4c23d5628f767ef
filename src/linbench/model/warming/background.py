"""Having a child process compile, at low priority, while this one carries on.

A thread feeds the child and reaps it, so that no caller waits for either. Both end when idle.
"""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from linbench.backends import forks
from linbench.backends.numba_backend import cache_files
from linbench.model.warming.children import SETTING, Job, have_done, launch
from linbench.system import free_memory

# One missing kernel often hides the next, and a child takes a second to start.
_IDLE_SECONDS = 3.0
_LEAST_FREE_BYTES = 2**30


class _Compiler:
    def __init__(self) -> None:
        self.changed = threading.Condition(forks.feeding_child)
        self.asked: set[Hashable] = set()
        self.jobs: list[Job] = []  # the first stays until it is done
        self.child: Any = None
        self.running = self.has_delivered = self.has_failed = False
        self.pauses = 0

    def start(self) -> None:
        """Call this with `changed` held."""
        self.changed.notify_all()
        if self.jobs and not (self.running or self.pauses or self.has_failed):
            with suppress(RuntimeError):  # the interpreter is shutting down
                threading.Thread(target=self._serve, name="linbench-compile", daemon=True).start()
                self.running = True

    def _serve(self) -> None:
        if hasattr(signal, "pthread_sigmask"):  # the caller may have let SIGPIPE end the process
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        try:
            self._feed()
        except Exception:  # numpy gives the same answers, so nobody is troubled with it
            self._end(failed=True)
        else:
            self._end(failed=False)

    def _feed(self) -> None:
        home, room = cache_files.writable_home(), free_memory()
        if home is None or room < _LEAST_FREE_BYTES:
            raise OSError("there is no room to compile")
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.jobs or self.pauses, _IDLE_SECONDS)
                if self.pauses or not self.jobs:
                    return
                self.child = self.child or launch(home, in_background=True)
            have_done(self.child, self.jobs[0])
            with self.changed:
                del self.jobs[0]
                self.has_delivered = True

    def _end(self, failed: bool) -> None:
        if self.child:
            self.child.kill()
            self.child.wait()
        with self.changed:
            self.disown()
            # After a failure nothing is started again, as it would most likely fail again.
            self.has_failed = failed and not self.pauses
            self.running = False
            self.start()

    def disown(self) -> None:
        child, self.child = self.child, None
        if child:
            child.returncode = child.returncode or 0  # in a fork, it is not ours to wait for
            child.stdin.close()
            child.stdout.close()

    def kill(self) -> None:
        if child := self.child:
            child.kill()


_compiler = _Compiler()


def _after_fork() -> None:
    """The fork's copy of the pipe would keep the child alive after its parent."""
    global _compiler
    _compiler.disown()
    pauses, _compiler = _compiler.pauses, _Compiler()
    _compiler.pauses = pauses


atexit.register(lambda: _compiler.kill())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def is_allowed() -> bool:
    return os.environ.get(SETTING, "").lower() not in ("0", "false", "no", "off")


def _can_start_python() -> bool:
    """In a frozen or embedding program, `sys.executable` would start that program again."""
    name = Path(sys.executable or "").name.lower()
    return name.startswith("python") and not getattr(sys, "frozen", False)


def ask(key: Hashable, job: Job) -> None:
    """Have `job` done, unless one with this key was asked for before."""
    if key not in _compiler.asked and is_allowed():
        with _compiler.changed:
            if key not in _compiler.asked and _can_start_python():
                _compiler.jobs.append(job)
                _compiler.start()
            _compiler.asked.add(key)


def has_delivered() -> bool:
    return _compiler.has_delivered


@contextmanager
def paused() -> Iterator[None]:
    """No child runs within this block. Its work is taken up again afterwards."""
    compiler = _compiler
    try:
        with compiler.changed:
            compiler.pauses += 1
            compiler.changed.notify_all()
            compiler.kill()
            compiler.changed.wait_for(lambda: not compiler.running)
        yield
    finally:
        with compiler.changed:
            compiler.pauses -= 1
            compiler.start()
