import ctypes
import os
import sys
import time

import psutil
import pytest

from linbench.bench.worker import Crashed, Raised, TimedOut, Worker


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
