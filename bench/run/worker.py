"""Calling functions in another process, which may raise, print, hang or crash without harm.

    with Worker(threads=1) as worker:
        result = worker.call(function, argument, timeout=10)

`function` is any importable function. Module-level state lasts from one call to the next.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import IO, Any, Self, cast

from linbench.bench.entrants.user_code import last_place
from linbench.errors import FitError
from linbench.model.warming import background

START_SECONDS = 120.0
KEPT_OUTPUT = 4096  # bytes
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",
)
_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_SERVE = "from linbench.bench.run.worker import serve; serve()"


class WorkerError(Exception):
    """A call gave no result. The message says why."""

    kind = message = ""  # the name and text of the exception, if the function raised one


class Raised(WorkerError):
    """The function raised an exception; the worker lives on."""

    def __init__(
        self, kind: str, message: str, fit_status: str | None = None, place: str = ""
    ) -> None:
        self.place = place  # the file's name and the line, if it passed through a user's code
        # The place comes first, as a long message may be cut short.
        text = kind + (f" at {place}" if place else "") + (f": {message}" if message else "")
        super().__init__(f"out of memory ({text})" if "MemoryError" in kind else f"raised {text}")
        self.kind, self.message, self.fit_status = kind, message, fit_status


class Crashed(WorkerError):
    """The process ended during the call."""


class TimedOut(WorkerError):
    """The call took too long, and the process was killed."""


class Worker:
    """A fresh interpreter that ends with its parent, along with any processes that it starts."""

    def __init__(
        self,
        threads: int | None = None,
        env: Mapping[str, str] | None = None,
        python: str = sys.executable,
    ) -> None:
        limits = dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
        self._printed, self._tail, self._reading = 0, b"", threading.Lock()
        self._ready = False
        self._connection, theirs = Pipe()
        command = [python, "-P", "-u", "-c", _SERVE, str(theirs.fileno())]
        reports, report_end = os.pipe()
        self._reports = os.fdopen(reports)
        with theirs, os.fdopen(report_end, "w"):
            self._supervisor: Any = subprocess.Popen(
                [sys.executable, "-P", _SUPERVISOR, str(report_end), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno(), report_end],
                process_group=0,
                env={**os.environ, **limits, **(env or {}), background.SETTING: "0"},
            )
        self._pid = self._read_report()
        self._return_code: int | None = None
        self._pipe = cast(IO[bytes], self._supervisor.stdout)
        os.set_blocking(self._pipe.fileno(), False)
        threading.Thread(target=self._drain, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._supervisor.poll() is None

    @property
    def printed(self) -> int:
        """The bytes written to its standard output and error."""
        self._read_output()
        return self._printed

    @property
    def output(self) -> str:
        """The last few KB of them."""
        self._read_output()
        return self._tail.decode(errors="replace")

    def call[Result](
        self, function: Callable[..., Result], *arguments: Any, timeout: float
    ) -> Result:
        """`function(*arguments)`, or a WorkerError. The interpreter's start is not in `timeout`."""
        self._signal(signal.SIGCONT)
        try:
            if not self._ready:
                self._ready = self._receive(START_SECONDS)
            self._connection.send((function, arguments))
            succeeded, value = self._receive(timeout)
        except (EOFError, OSError):
            raise Crashed(self._cause_of_death()) from None
        if not succeeded:
            raise Raised(*value)
        return value

    def pause(self) -> None:
        """Freeze the worker until its next call, so that its threads take no one else's time."""
        self._signal(signal.SIGSTOP)

    def close(self) -> None:
        self._supervisor.stdin.close()
        if self._return_code is None:
            self._return_code = self._read_report()
            if self._return_code is None:  # the supervisor itself was killed
                self._return_code = self._supervisor.wait()
                if self._pid:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(self._pid, signal.SIGKILL)
        self._supervisor.wait()
        self._reports.close()
        self._connection.close()

    def _read_report(self) -> int | None:
        line = self._reports.readline()
        return int(line) if line else None

    def _signal(self, number: int) -> None:
        if self._pid and self.alive:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _receive(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        # A child of the worker can hold the connection open after the worker itself has died.
        while not self._connection.poll(min(0.5, max(0.0, deadline - time.monotonic()))):
            if not self.alive:
                raise EOFError
            if time.monotonic() >= deadline:
                self.close()
                raise TimedOut(f"no answer within {timeout:g} s")
        return self._connection.recv()

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(5)
        self.close()
        code = self._return_code or 0
        if code == -signal.SIGKILL:
            return "killed by SIGKILL, which is how the system ends a process that is out of memory"
        if code < 0:
            return f"crashed the interpreter: {signal.strsignal(-code)} (signal {-code})"
        return f"ended the interpreter with exit status {code}"

    def _drain(self) -> None:
        while wait([self._pipe.fileno()]) and self._read_output():
            pass
        with self._reading:
            self._pipe.close()

    def _read_output(self) -> bool:
        """Take in all that the pipe holds, and say whether more may come."""
        with self._reading:
            try:
                chunk = b"" if self._pipe.closed else os.read(self._pipe.fileno(), 1 << 20)
            except BlockingIOError:
                return True
            self._printed += len(chunk)
            self._tail = (self._tail + chunk)[-KEPT_OUTPUT:]
            return bool(chunk)


def serve() -> None:
    """The worker's side: answer calls until the parent goes."""
    with suppress(OSError):  # if Linux runs out of memory, it should end a worker first
        Path("/proc/self/oom_score_adj").write_text("1000")
    connection = Connection(int(sys.argv.pop()))
    connection.send(True)
    while True:
        request = connection.recv_bytes()
        try:
            function, arguments = pickle.loads(request)
            connection.send((True, function(*arguments)))
        except BaseException as error:  # even sys.exit() is only this call's failure
            kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
            status = getattr(error.fit, "status", None) if isinstance(error, FitError) else None
            connection.send((False, (kind, str(error), status, last_place(error))))
