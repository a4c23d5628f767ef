import os

import pytest

import linbench
from linbench.bench.analysis.ranking import is_ranked
from linbench.bench.sessions.record import read_session

ONCE = ("--processes", 1, "--no-report", "--out", "s")
CONTENDERS = """
import ctypes, itertools, os, time
import numpy as np

def good(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
def chatty(X, y):
    print("chatter"); os.write(2, b"chatter")
    return list(good(X, y))
def shrunk(X, y): return 0.9 * good(X, y)
def nan(X, y): return np.nan * good(X, y)
def short(X, y): return good(X, y)[1:]
def single(X, y): return good(X.astype("float32"), y.astype("float32")).astype("float32")
def overwrites(X, y):
    theta = good(X, y)
    y -= 1
    return theta
calls = itertools.count()
def flaky(X, y): return good(X, y) + (next(calls) == 4)
def raises(X, y): open(__file__ + ".absent")
def crashes(X, y): ctypes.string_at(1)
def hangs(X, y): time.sleep(600)
def greedy(X, y): np.ones(1 << 57)
kept = {}
def stale(X, y):
    if X.shape not in kept: kept[X.shape] = good(X, y)
    return kept[X.shape]
def unread(X, y):
    return good(X[:: len(y) // 50], y[:: len(y) // 50])
def one_thread(X, y):
    from threadpoolctl import threadpool_info
    assert {pool["num_threads"] for pool in threadpool_info()} == {1}
    return good(X, y)
"""
FATES = {
    "good": ("ok", ""),
    "chatty": ("ok", ""),
    "shrunk": ("wrong", "off by"),
    "nan": ("wrong", "NaN"),
    "short": ("wrong", "shape (3,)"),
    "single": ("wrong", "off by"),
    "overwrites": ("wrong", "changed its input"),
    "flaky": ("wrong", "only some of the time"),
    "stale": ("wrong", "cached or hard-coded"),
    "raises": ("failed", "FileNotFoundError"),
    "crashes": ("failed", "Segmentation fault"),
    "hangs": ("timeout", "1 s"),
    "greedy": ("failed", "out of memory"),
}


@pytest.fixture(autouse=True)
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(CONTENDERS)


def entering(*names):
    return [f"--contender=mine.py:{name}" for name in names]


def importing_from(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def plug_in(folder, *body):
    """Installs the backend `planted`, and returns the environment that finds it."""
    lines = [
        "import time",
        "from linbench.backends.numpy_backend import NumpyBackend",
        "from linbench.backends.traits import Traits",
        "class Planted(NumpyBackend):",
        *(f"    {line}" for line in ("name = 'planted'", *body)),
    ]
    (folder / "planted.py").write_text("\n".join(lines))
    info = folder / "planted-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: planted\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[linbench.backends]\nplanted = planted:Planted\n")
    return importing_from(folder)


def test_each_misbehaviour_gets_its_status_and_spoils_nothing_else(cli, tmp_path):
    done = cli("run", "--backends=numpy", "--sizes=200x3", "--timeout=1", *entering(*FATES), *ONCE)
    assert done.returncode == 1, done.stderr
    cells = {cell.backend: cell for cell in read_session(tmp_path / "s").cells}
    for name, (status, reason) in (FATES | {"numpy": ("ok", "")}).items():
        assert (name, cells[name].status) == (name, status)
        assert reason in cells[name].reason
        assert (cells[name].seconds is not None) == (status == "ok")
    assert "printed" in cells["chatty"].flags
    assert "chatter" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    for file in (tmp_path / "s").iterdir():
        assert tmp_path.name not in file.read_text()


def test_a_session_records_every_cost_and_can_be_run_again(cli, tmp_path):
    options = "--backends=python,numpy,numpy-lstsq", "--sizes=100x2,4e5x2", "--solvers=gd,direct"
    done = cli("run", *options, "--processes=2", "--python-limit=0.5")
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "results").iterdir()
    assert {file.name for file in folder.iterdir()} == {
        "report.html",
        "session.json",
        "session.toml",
    }
    table = linbench.load(folder)
    skipped, timed = table[table.status == "skipped"], table[table.status == "ok"]
    assert len(table) == len(skipped) + len(timed) == 14
    assert {(one.backend, one.rows) for one in skipped.itertuples()} == {("python", 400_000)}
    assert skipped.reason.str.contains("predicted").all()
    assert (timed.theta_error <= timed.tolerance).all() and (timed.tolerance < 1.1e-8).all()
    assert (timed.processes == 2).all()
    costs = ["seconds_low", "import_seconds", "first_call_seconds", "peak_bytes", "least_bytes"]
    assert (timed[costs] > 0).all(axis=None)
    assert (timed.transfer_seconds > 0).equals(timed["mode"] == "epochs")
    for trace in timed.query("solver == 'gd' and mode == 'converge'").trace:
        assert trace[-1][2] < 1e-8 < trace[0][2]
    assert cli("run", "--config", folder / "session.toml", "--sizes=30x2", *ONCE).returncode == 0
    again = linbench.load(tmp_path / "s")
    assert set(zip(again.backend, again.solver, strict=True)) == set(
        zip(table.backend, table.solver, strict=True)
    )


def test_a_planted_wrong_backend_fails_the_session_and_is_not_ranked(cli, tmp_path):
    env = plug_in(
        tmp_path,
        "def gradient(self, design, theta, out):",
        "    return super().gradient(design, 0.999 * theta, out)",
    )
    done = cli("run", "--backends=numpy,planted", "--sizes=100x2", "--tables", *ONCE, env=env)
    assert done.returncode == 1
    statuses = linbench.load(tmp_path / "s").groupby("backend").status.agg(list).to_dict()
    assert statuses == {"numpy": ["ok", "ok"], "planted": ["wrong", "wrong"]}
    assert [line.split()[0] for line in done.stdout.splitlines() if " planted  " in line] == [
        "-",
        "-",
    ]


SLOW_TO_START = (
    "version = classmethod(lambda cls: '7.1')",
    "cold = True",
    "def scope(self):",
    "    time.sleep(1.2 if self.cold else 0)",
    "    self.cold = False",
    "    return super().scope()",
)


@pytest.mark.parametrize(
    ("traits", "cells"),
    [
        ("Traits(compiles=True, threaded=False)", [(1, "ok")]),
        ("Traits()", [(2, "timeout")]),
    ],
)
def test_a_plug_in_is_timed_as_its_traits_say(cli, tmp_path, traits, cells):
    env = plug_in(tmp_path, f"traits = {traits}", *SLOW_TO_START)
    options = "--backends=planted", "--modes=converge", "--threads=2", "--timeout=0.5"
    cli("run", *options, "--sizes=50x2", *ONCE, env=env)
    session = read_session(tmp_path / "s")
    assert [(cell.threads, cell.status) for cell in session.cells] == cells
    assert session.versions["planted"] == "7.1"


@pytest.mark.thorough
def test_an_answer_that_reads_too_little_is_flagged_and_threads_are_bound(cli, tmp_path):
    options = "--backends=none", "--sizes=4e6x4", "--threads=1", "--noise=0"
    cli("run", *options, *entering("unread", "one_thread"), *ONCE)
    unread, honest = read_session(tmp_path / "s").cells
    assert "impossible" in unread.flags and not is_ranked(unread)
    assert honest.status == "ok" and "impossible" not in honest.flags


def test_a_wrong_peer_is_shown_without_failing_the_session(cli, tmp_path):
    rows = "".join(f"{1.7e9 + x},{2 * x + 1}\n" for x in range(4))
    (tmp_path / "t.csv").write_text("time,y\n" + rows)
    done = cli("run", "--backends=numpy,numpy-lstsq,sklearn-lasso", "--data=t.csv", *ONCE)
    assert done.returncode == 0, done.stdout
    statuses = linbench.load(tmp_path / "s").groupby("backend").status.agg(set).to_dict()
    assert statuses == {"numpy": {"ok"}, "numpy-lstsq": {"wrong"}, "sklearn-lasso": {"skipped"}}


def test_a_penalty_reaches_the_solvers_and_the_reference(cli, tmp_path):
    options = "--backends=numpy", "--solvers=cd,adam", "--sizes=200x4", "--l1=0.2", "--l2=0.1"
    cli("run", *options, *entering("good"), *ONCE)
    statuses = linbench.load(tmp_path / "s").set_index("solver").status.to_dict()
    assert statuses == {"cd": "ok", "adam": "skipped", "own": "wrong"}


def test_a_dtype_that_a_backend_lacks_is_skipped(cli, tmp_path):
    done = cli("run", "--backends=python,numpy", "--dtype=float32", "--sizes=50x2", *ONCE)
    assert done.returncode == 0 and "skipped: has no float32, only float64" in done.stdout
    assert linbench.load(tmp_path / "s").query("backend == 'numpy'").status.tolist() == ["ok"] * 2


@pytest.mark.thorough
def test_the_default_backends_agree_on_the_salary_data(cli, tmp_path, shared_data):
    done = cli("run", "--data", shared_data / "tutorials" / "Salary_Data.csv", *ONCE)
    assert done.returncode == 0, done.stdout
    table = linbench.load(tmp_path / "s")
    assert table.status.tolist() == ["ok"] * 12
    assert set(table.backend) == {"python", "numpy", "numba-loops", "numba", "jax", "torch"}
    assert "tutorials" not in (tmp_path / "s" / "session.json").read_text()


def test_dask_is_timed_at_each_worker_count(cli, tmp_path):
    pytest.importorskip("distributed")
    options = "--backends=dask", "--workers=1,2", "--solvers=direct,sgd", "--modes=converge"
    done = cli("run", *options, "--sizes=1001x3", *ONCE)
    assert done.returncode == 0, done.stdout
    statuses = linbench.load(tmp_path / "s").set_index(["solver", "workers"]).status.to_dict()
    assert statuses == {
        (solver, workers): status
        for solver, status in [("direct", "ok"), ("sgd", "skipped")]
        for workers in (1, 2)
    }


def test_missing_libraries_are_named_and_the_rest_runs(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(['jax', 'torch', 'altair', 'vl_convert']))"
    )
    env = importing_from(tmp_path)
    done = cli("run", "--backends=numpy,jax", "--sizes=50x2", "--processes=1", "--out=s", env=env)
    assert done.returncode == 0, done.stderr
    assert 'pip install ".[jax]"' in done.stdout and "no report" in done.stderr
    listing = cli("backends", env=env).stdout
    assert 'pip install ".[torch]"' in listing
    assert ["numpy", "yes"] in [line.split()[:2] for line in listing.splitlines()]
    gpu = cli("run", "--device=cuda", "--sizes=50x2", env=env)
    assert gpu.returncode == 2 and "no backend can use cuda" in gpu.stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--sizes=1e12x100", "GB of memory"),
        ("--sizes=10,000x10", "a comma separates"),
        ("--noise=1e308", "at most"),
        (f"--out={'s' * 300}", "too long"),
        ("--contender=mine.py", "FILE.py:FUNCTION"),
        ("--contender=mine.py:gud", "no function named"),
        ("--modes=epochs --contender=mine.py:good", "good would get no cell"),
        ("--data=absent.csv", "absent.csv"),
        ("--config=mine.py", "as TOML"),
        ("--out=mine.py", "not a folder"),
        ("--resume", "no unfinished session"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, option, cause):
    done = cli("run", *option.split())
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["mine.py"]
