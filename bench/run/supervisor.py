"""The parent of a worker, which sees to it that nothing the worker starts outlives it.

It runs as a script. Its arguments are a pipe, which gets the worker's process id and at the end its
return code, and the worker's command. When its input closes, as that does however linbench ends, it
kills the worker. A thread in the worker could not while compiled code holds the interpreter.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _kill_when_input_closes(leader: int) -> None:
    os.read(0, 1)
    _kill_group(leader)


def _kill_orphans() -> None:
    """Each one's children become this process's in turn, until there are none."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            import psutil

            orphans = psutil.Process().children()
            for orphan in orphans:
                with suppress(psutil.Error):
                    orphan.kill()
            if psutil.wait_procs(orphans, timeout=5)[1]:
                return  # another user's, or stuck in the kernel


def _tell(pipe: int, number: int) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, b"%d\n" % number)


def supervise(pipe: int, command: list[str]) -> None:
    if sys.platform == "linux":
        # Orphans come here instead of to init, whatever session they have moved to.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    connection = int(command[-1])
    worker = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, pass_fds=[connection], process_group=0
    )
    os.close(connection)
    # A signal to all of a job's processes must not take this one before the others.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: _kill_group(worker.pid))
    _tell(pipe, worker.pid)
    threading.Thread(target=_kill_when_input_closes, args=[worker.pid], daemon=True).start()
    while (ended := os.wait())[0] != worker.pid:
        pass
    _kill_group(worker.pid)
    _kill_orphans()
    _tell(pipe, os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
