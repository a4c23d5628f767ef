import time

import pytest

import linbench
from linbench.bench.oracle import reference
from linbench.bench.sessions.record import read_session

CONTENDERS = """
import time
import numpy as np

def good(X, y): return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
def stuck(X, y): time.sleep(600)
"""


def test_a_budget_that_runs_out_leaves_a_row_for_every_cell_and_little_output(cli, tmp_path):
    done = cli("run", "--preset=full", "--budget=0.001", "--no-report", "--out=s")
    table = linbench.load(tmp_path / "s")
    assert done.returncode == 0 and (table.status == "skipped").all()
    assert table.reason.str.contains("budget").sum() > 200
    assert len((done.stdout + done.stderr).splitlines()) < 50


def test_one_that_would_take_the_whole_budget_waits_for_the_others_and_is_an_error(cli, tmp_path):
    (tmp_path / "mine.py").write_text(CONTENDERS)
    options = "--backends=numpy", "--sizes=50x2", "--timeout=500", "--no-report", "--out=s"
    began = time.monotonic()
    done = cli("run", *options, "--contender=mine.py:stuck", "--budget=10", "--modes=converge")
    assert time.monotonic() - began < 250  # it did not wait for the timeout
    session = read_session(tmp_path / "s")
    assert {(cell.backend, cell.status, *cell.flags[:1]) for cell in session.cells} >= {
        ("stuck", "skipped", "budget")
    }
    assert {cell.status for cell in session.cells if cell.backend == "numpy"} == {"ok"}
    assert done.returncode == 1 and session.unmeasured == ["stuck"]


def test_a_reference_answer_that_outlasts_the_budget_is_cut_short(monkeypatch):
    # It is worked out in another process, where this patch does not reach.
    monkeypatch.setattr(reference, "solve_blocks", None)
    session = linbench.run(backends="numpy", solvers="direct", sizes="6000x5000", budget=3)
    assert session.table["flags"].tolist() == [["budget"]]


@pytest.mark.thorough
def test_a_budget_that_could_go_on_starting_workers_still_buys_rounds(tmp_path):
    slow_to_import = CONTENDERS.replace("import time", "import time; time.sleep(1.5)")
    (tmp_path / "mine.py").write_text(slow_to_import + "def fit(X, y, copy): return good(X, y)")
    many = f"{tmp_path}/mine.py:fit(copy=[1,2,3,4])"
    table = linbench.run(backends=[], contenders=[many], sizes="50x2", budget=8).table
    assert "ok" in set(table.status)
