from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.analysis.compare import TURNS
from linbench.bench.analysis.history import History
from linbench.bench.gate.repository import Commit
from linbench.bench.report.history import summary
from linbench.bench.sessions.record import Cell, Device, Machine, Process, Session

CELL = Cell("synthetic", 1000, 10, "fit", "own", "converge", "contender")


def session(seconds, drift):
    """None is a wrong answer."""
    cell = replace(CELL, status="wrong", reason="off")
    if seconds:
        processes = [Process(index, ((seconds * drift,),) * 5) for index in range(10)]
        cell = replace(CELL, status="ok", seconds=seconds * drift, processes=processes)
    machine = Machine("Linux", 2, {"cpu": Device("Test CPU")})
    return Session("2026-01-01", machine, cells=[cell], fingerprints={TURNS: "a"})


def history_of(times):
    """On a machine that grows ever slower."""
    history = History(1.1, [Commit(f"c{at}", f"Step {at}") for at in range(len(times))])
    for at, commit in enumerate(history.commits):
        anchor = history.anchor(CELL.key)
        earlier = [times[history.commits.index(anchor.commit)]] if anchor else []
        history.add(commit, [session(seconds, 1 + at) for seconds in (*earlier, times[at])])
    return history


@given(st.lists(st.floats(0.5, 2), min_size=1, max_size=8))
def test_times_are_free_of_drift(times):
    assert [point.seconds for point in history_of(times).points] == pytest.approx(times)


@pytest.mark.parametrize(
    ("times", "outcome", "sentence"),
    [
        ([1, 1, 1], "passed", "Passed"),
        ([1, 1, 1.5, 1.5], "failed", "c2 (Step 2) slowed fit: 1.50×"),
        ([1, 0.5, 1], "failed", "c2 (Step 2) slowed fit: 2.00×"),
        ([1, None, None, 1], "failed", "got worse at c1."),
        ([1, None, 1], "failed", "c2 (Step 2) fixed fit"),
        ([1, None, 2], "failed", "c2 (Step 2), or the 1 untimed commit before it, slowed"),
        ([1.02**step for step in range(12)], "failed", "no one commit slowed it"),
        ([1, 1.09], "unsure", "not ruled out at c1"),
        ([None, None, 1], "unsure", "no cell has a verified time at two commits"),
    ],
)
def test_findings(times, outcome, sentence):
    history = history_of(times)
    assert history.outcome == outcome
    assert sentence in " ".join(summary(history))
