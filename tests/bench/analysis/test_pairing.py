from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.analysis import conclusions, ranking
from linbench.bench.analysis.doubts import doubts
from linbench.bench.analysis.pairing import outcome, ratio
from linbench.bench.sessions.record import Cell, Device, Machine, Process

MACHINE = Machine("Linux", 2, {"cpu": Device("chip")})
OPPOSITE = {"faster": "slower", "slower": "faster", "same": "same", "unsure": "unsure"}


def cell(name, times, batch=0):
    """`times` has a row of rounds for each process."""
    processes = [
        Process(index, tuple((float(one),) for one in rounds), batch=batch)
        for index, rounds in enumerate(times)
    ]
    return conclusions.timed(Cell("synthetic", 9, 2, name, "gd", "converge"), processes, MACHINE)


def simulated(random, gap, between, within):
    """The first outcome of two cells that are looked at after each of up to 40 processes."""
    drift = random.normal(0, 0.5, (40, 12))
    logs = drift + random.normal(0, between, (2, 40, 1)) + random.normal(0, within, (2, 40, 12))
    for count in (*range(1, 12), *range(12, 41, 2)):
        times = np.exp(logs[:, :count])
        found = outcome(cell("a", times[0]), cell("b", gap * times[1]))
        if found != "unsure":
            return found
    return "unsure"


@pytest.mark.parametrize(("between", "within"), [(0.01, 0.02), (0.04, 0.1)])
def test_looking_again_and_again_keeps_the_error_rates(between, within):
    random = np.random.default_rng(1)
    alike = [simulated(random, 1.0, between, within) for _ in range(100)]
    apart = [simulated(random, 1.1, between, within) for _ in range(100)]
    assert alike.count("faster") + alike.count("slower") <= 5
    assert apart.count("faster") >= 95 and "same" not in apart


def test_a_steady_lead_is_told_however_the_machine_drifts():
    drift = np.array([[1, 3, 1.2, 2.5, 1], [4, 1, 1.1, 2, 3]])
    fast, slow = cell("fast", drift), cell("slow", 1.62 * drift)
    assert fast.seconds_high > slow.seconds_low
    assert outcome(fast, slow) == "faster"
    assert ratio(slow, fast).value == pytest.approx(1.62)


def test_a_wide_interval_is_never_called_the_same():
    steady, wild = cell("a", [[1] * 4] * 2), cell("b", [[1, 9, 0.9, 8], [8, 1, 9, 0.9]])
    assert outcome(steady, wild) == "unsure"
    assert [place.sharing for place in ranking.places([steady, wild])] == ["unsure"] * 2


def test_many_rounds_of_one_process_do_not_make_up_for_processes():
    assert outcome(cell("a", [[1.0] * 500]), cell("b", [[1.1] * 500])) == "unsure"
    assert outcome(cell("a", [[1.0] * 5] * 6), cell("b", [[1.1] * 5] * 6)) == "faster"


def test_cells_that_never_took_turns_need_a_wider_gap():
    times = np.ones((2, 5))
    assert outcome(cell("a", times), cell("b", 1.5 * times)) == "faster"
    assert outcome(cell("a", times), cell("b", 1.5 * times, batch=1)) == "unsure"


def test_places_and_doubts_follow_the_outcomes():
    many, few = np.ones((9, 5)), np.ones((1, 5))
    cells = [
        cell("a", few),
        cell("b", 1.1 * few),
        cell("c", 5 * many),
        cell("d", 5.01 * many),
        cell("e", 9 * few),
        cell("f", 9.1 * few),
        cell("g", 99 * few),
    ]
    found = [(rank, one.backend, sharing) for rank, one, sharing, _ in ranking.places(cells[::-1])]
    assert found == [
        (1, "a", "unsure"),
        (1, "b", "unsure"),
        (3, "c", "same"),
        (3, "d", "same"),
        (5, "e", "unsure"),
        (5, "f", "unsure"),
        (7, "g", "alone"),
    ]
    assert [doubt.one.backend + doubt.other.backend for doubt in doubts(cells)] == ["ab", "ef"]


TIMES = st.lists(st.lists(st.floats(1e-9, 1e4), min_size=1, max_size=5), min_size=1, max_size=6)


@given(TIMES, TIMES)
def test_the_order_of_a_pair_only_inverts_its_ratio(ours, theirs):
    one, other = cell("a", ours), cell("b", theirs)
    value, low, high = found = ratio(one, other)
    assert low <= value <= high
    assert ratio(other, one) == pytest.approx(found.inverse)
    assert outcome(other, one) == OPPOSITE[outcome(one, other)]
    assert outcome(one, replace(one, backend="b")) in ("same", "unsure")
