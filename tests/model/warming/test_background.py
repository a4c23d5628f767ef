"""The child that compiles is no trouble to the process that it works for."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from linbench.bench.run.worker import Worker
from linbench.model.warming import background

PRELUDE = """
import os, signal, sys, threading, time, psutil
from functools import partial
from linbench.model.warming import background

background._IDLE_SECONDS = 0.05
children = lambda: psutil.Process().children()

def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

def ask(code):
    background.ask(code, partial(exec, "import os, sys, time; " + code, {}))

def busy_child():
    ask("open('begun', 'w').close(); time.sleep(1000)")
    until(lambda: os.path.exists("begun"))
    return children()[0]

def settle():
    until(lambda: threading.active_count() == 1)
    assert not children()  # which would count a zombie
"""


@pytest.fixture
def run(tmp_path):
    def output_of(script, status=0, **env):
        env = os.environ | {background.SETTING: "1", "NUMBA_CACHE_DIR": "cache"} | env
        command = [sys.executable, "-X", "dev", "-c", PRELUDE + script]
        done = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=200
        )
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout.split()

    return output_of


def ends(pid):
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 100
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                psutil.Process(pid).kill()
                return False
            time.sleep(0.01)
    return True


def test_each_job_is_done_once_in_silence_at_low_priority(run):
    script = """
for _ in range(2):
    ask("print('noise', flush=True); print('noise', file=sys.stderr); 1 / 0")
    ask("with_file = open('log', 'a'); print(os.nice(0), file=with_file); with_file.close()")
    settle()
with open("log") as log:
    print(log.read())
"""
    assert run(script) == [str(min(os.nice(0) + 10, 19))]


def test_it_ends_when_its_parent_does(run):
    (pid,) = run("print(busy_child().pid)")
    assert ends(int(pid))


def test_it_ends_when_its_parent_is_killed_though_a_fork_lives_on(run):
    script = """
import warnings
warnings.filterwarnings("ignore", "This process")
child = busy_child()
if not (fork := os.fork()):
    os.closerange(0, 3)
    time.sleep(200)
    os._exit(0)
print(child.pid, fork, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    child, fork = map(int, run(script, status=-9))
    try:
        assert ends(child)
    finally:
        os.kill(fork, 9)


def test_a_session_stops_it_and_it_resumes_afterwards(run):
    script = """
import linbench
from linbench.bench.run import session

def make_plan(*_):
    ask("pass")
    time.sleep(0.1)
    os.remove("begun")
    raise linbench.InputError(len(children()))

session.make_plan = make_plan
busy_child()
try:
    linbench.run(sizes=["10x1"])
except linbench.InputError as during:
    until(lambda: os.path.exists("begun"))
    print(during, len(children()))
"""
    assert run(script) == ["0", "1"]


def test_a_sessions_workers_start_none(monkeypatch):
    monkeypatch.setenv(background.SETTING, "1")
    with Worker() as worker:
        assert background.is_allowed() and not worker.call(background.is_allowed, timeout=100)


def test_children_that_share_a_cache_take_turns(run):
    script = """
import warnings
warnings.filterwarnings("ignore", "This process")
first = busy_child()
if not (fork := os.fork()):
    ask("open('second', 'w').close()")
    settle()
    os._exit(0)
time.sleep(1)
print(os.path.exists("second"))
first.kill()
os.waitpid(fork, 0)
print(os.path.exists("second"))
"""
    assert run(script) == ["False", "True"]


@pytest.mark.parametrize(
    "obstacle",
    [
        f"os.environ['{background.SETTING}'] = '0'",
        "sys.frozen = True",
        "sys.executable = None",
        "sys.executable = '/nowhere/python'",
        "os.symlink(sys.executable, 'server'); sys.executable = os.path.abspath('server')",
        "open('cache', 'w').close()",
        "signal.signal(signal.SIGPIPE, signal.SIG_DFL); ask('os._exit(1)'); settle()",
    ],
)
def test_none_is_started_where_it_must_not_be_or_has_failed(run, obstacle):
    script = f"""
{obstacle}
ask("open('done', 'w').close()")
settle()
print(os.path.exists("done"))
"""
    assert run(script) == ["False"]
