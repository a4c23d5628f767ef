import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from linbench.bench.run.worker import Crashed, Raised, TimedOut, Worker


def test_a_worker_outlives_exceptions_and_swallows_output(capfd):
    with Worker(threads=1) as worker:
        with pytest.raises(Raised, match="ValueError: invalid literal"):
            worker.call(int, "x", timeout=30)
        with pytest.raises(Raised, match="SystemExit"):
            worker.call(sys.exit, 0, timeout=30)
        with pytest.raises(Raised, match="out of memory"):
            worker.call(bytearray, 1 << 60, timeout=30)
        worker.call(print, "x" * 1_000_000, timeout=30)
        worker.pause()
        assert worker.call(os.getenv, "OPENBLAS_NUM_THREADS", timeout=30) == "1"
        assert worker.printed > 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [(ctypes.string_at, 1, "Segmentation fault"), (os._exit, 0, "exit status 0")],
)
def test_a_crash_is_named(function, argument, cause):
    with Worker() as worker, pytest.raises(Crashed, match=cause):
        worker.call(function, argument, timeout=30)


def test_a_timeout_ends_the_worker_and_its_children():
    with Worker() as worker:
        child = worker.call(os.spawnlp, os.P_NOWAIT, "sleep", "sleep", "600", timeout=30)
        process = psutil.Process(child)
        with pytest.raises(TimedOut):
            worker.call(time.sleep, 600, timeout=0.2)
        assert not worker.alive
        _, left = psutil.wait_procs([process], timeout=3)
        assert all(one.status() == psutil.STATUS_ZOMBIE for one in left)


# Leaves a process whose parent has gone, in a session of its own and with no environment.
DAEMON = "setsid env -i sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands over orphans")


@on_linux
@pytest.mark.parametrize("ending", ["close", "crash", "kill its group"])
def test_a_daemon_ends_with_its_worker(ending):
    with Worker() as worker:
        daemon = psutil.Process(int(worker.call(subprocess.getoutput, DAEMON, timeout=30)))
        assert daemon.is_running()
        if ending != "close":
            fatal = (os._exit, 1) if ending == "crash" else (os.killpg, 0, signal.SIGKILL)
            with pytest.raises(Crashed):
                worker.call(*fatal, timeout=30)
    assert not daemon.is_running()


@on_linux
def test_a_daemon_ends_when_linbench_is_killed():
    script = f"""
import subprocess, time
from linbench.bench.run.worker import Worker
worker = Worker()
daemon = worker.call(subprocess.getoutput, {DAEMON!r}, timeout=30)
worker.pause()
print(daemon, flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        daemon = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert psutil.wait_procs([daemon], timeout=20)[1] == []
