import json
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

import linbench
from linbench.bench.sessions.record import read_session

# While the file `hold` exists, this starts a child and hangs in C, holding the interpreter's lock.
GATED = """
import ctypes, os, subprocess
import numpy as np

def gated(X, y):
    if len(y) > 50 and os.path.exists("hold"):
        subprocess.Popen(["sleep", "600"])
        open("held", "w").close()
        ctypes.PyDLL(None).sleep(600)
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
"""
RUN = ("run", "--backends=numpy", "--sizes=50x2,60x2", "--processes=1", "--no-report", "--out=s")
RESUME = ("run", "--resume", "--no-report", "--out=s")


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_session_leaves_no_worker_and_resumes(cli, tmp_path, stop):
    (tmp_path / "mine.py").write_text(GATED)
    (tmp_path / "hold").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "linbench", *RUN, "--contender=mine.py:gated"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        try:
            wait_until((tmp_path / "held").exists)
            family = psutil.Process(running.pid).children(recursive=True)
            assert "still running" in cli(*RESUME).stderr
        finally:
            running.send_signal(stop)
        assert "Traceback" not in running.communicate()[1]
    assert len(family) >= 3
    wait_until(lambda: all(map(has_ended, family)))
    before = read_session(tmp_path / "s")
    assert [(c.rows, c.mode) for c in before.pending] == [(60, "converge")] * 2

    (tmp_path / "hold").unlink()
    assert cli(*RESUME).returncode == 0
    after = read_session(tmp_path / "s")
    assert after.finished and [cell.status for cell in after.cells] == ["ok"] * 6
    assert after.cells[:4] == before.cells


def test_a_full_disk_loses_nothing(cli, tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5500, 5500))

    full = cli(*RUN, preexec_fn=fill_up)
    assert full.returncode == 1 and "--resume" in full.stderr and "Traceback" not in full.stderr
    assert 0 < len(linbench.load(tmp_path / "s")) < 4
    assert cli(*RESUME).returncode == 0
    assert linbench.load(tmp_path / "s").status.tolist() == ["ok"] * 4


@pytest.mark.thorough
def test_a_session_is_never_overwritten_or_mixed_with_other_conditions(cli, tmp_path):
    code, data, stored = tmp_path / "mine.py", tmp_path / "t.csv", tmp_path / "s" / "session.json"
    code.write_text(GATED)
    data.write_text("x,y\n1,3\n2,5\n3,8\n")
    assert cli(*RUN, "--contender=mine.py:gated", "--data=t.csv").returncode == 0
    original = stored.read_text()

    def refusal(*arguments):
        done = cli(*arguments)
        assert done.returncode == 2
        return done.stderr

    assert "already holds" in refusal(*RUN)
    assert "setting seed" in refusal(*RESUME, "--seed=1")
    assert stored.read_text() == original
    chip = json.dumps(read_session(stored).machine.devices["cpu"].name)
    for file, old, new, cause in [
        (code, "600", "601", "contender gated"),
        (data, "8", "9", "data t.csv"),
        (stored, chip, '"another"', "hardware"),
    ]:
        text = file.read_text()
        file.write_text(text.replace(old, new))
        assert cause in refusal(*RESUME)
        file.write_text(text)
    data.rename(tmp_path / "moved.csv")
    assert "give --data again" in refusal(*RESUME)
