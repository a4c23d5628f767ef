from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.analysis import conclusions, ranking
from linbench.bench.run import forecast
from linbench.bench.run.settings import SessionSettings
from linbench.bench.sessions.record import Cell, Device, Machine, Process

MACHINE = Machine("Linux", 2, {"cpu": Device("chip", 1 << 33, 1 << 23, 1e10, {"float64": 5e10})})


def timed(backend, *times, **fields):
    cell = Cell("synthetic", 1000, 10, backend, "gd", "converge", status="ok", accuracy="1e-08")
    processes = [Process(0, [[time] for time in times])]
    return replace(conclusions.timed(cell, processes, MACHINE), **{"flags": []} | fields)


@pytest.mark.parametrize("count", [6, 10, 15, 40])
def test_the_interval_covers_the_true_median(count):
    samples = np.random.default_rng(count).lognormal(size=(2000, count))
    covered = np.mean([low <= 1 <= high for low, high in map(ranking.median_interval, samples)])
    assert 0.94 < covered < 0.995


@given(st.lists(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=6), min_size=1, max_size=12))
def test_the_estimate_lies_in_its_interval(times):
    seconds, low, high = ranking.estimate([Process(0, [[t] for t in one]) for one in times])
    assert low <= seconds <= high


def test_the_interval_allows_for_a_slower_process():
    processes = [Process(0, [[1.0]] * 20), Process(1, [[2.0]] * 2)]
    assert ranking.estimate(processes) == (1, 1, 2)


def test_a_noisy_leader_does_not_make_a_tie_of_clearly_different_times():
    cells = [timed("noisy", 1, 1, 20), timed("second", 4), timed("third", 8)]
    assert [place.rank for place in ranking.places(cells)] == [1, 1, 3]


def test_only_right_possible_and_equally_accurate_cells_compete():
    cells = [
        timed("right", 2),
        timed("wrong", 1, status="wrong"),
        timed("cached", 1, flags=["impossible"]),
        timed("loose", 1, accuracy="sgd"),
    ]
    groups = [[place.cell.backend for place in one] for one in ranking.rank(cells).values()]
    assert groups == [["right"], ["loose"]]


@pytest.mark.parametrize(("seconds", "flags"), [(1e-4, ["impossible"]), (8e-3, [])])
def test_a_time_shorter_than_one_read_is_flagged(seconds, flags):
    cell = timed("a", seconds, rows=1_000_000)
    cell = conclusions.timed(cell, cell.processes, MACHINE)
    assert (cell.flags, cell.least_bytes) == (flags, 88_000_000)


@pytest.mark.parametrize(("times", "noisy"), [((1, 1.01, 1.02, 9, 1), False), ((1, 2, 1, 3), True)])
def test_a_noisy_machine_is_flagged(times, noisy):
    assert conclusions.noise([timed("a", *times)])[1] == noisy


def test_growing_times_predict_a_skip_but_overhead_does_not():
    large = timed("torch", 1, rows=10**7)
    growing = [timed("torch", 0.1, rows=1000), timed("torch", 1, rows=10_000)]
    overhead = [timed("torch", 0.1, rows=1000), timed("torch", 0.15, rows=10_000)]
    assert "smaller sizes to take 1,000.0 s" in forecast.reason_to_skip(
        large, growing, SessionSettings()
    )
    assert forecast.reason_to_skip(large, overhead, SessionSettings()) is None


def test_pure_python_is_predicted_from_the_epochs_that_others_needed():
    measured = [timed("python", 0.2, mode="epochs", epochs=20), timed("numpy", 1, epochs=5000)]
    assert "50.0 s" in forecast.reason_to_skip(timed("python", 1), measured, SessionSettings())


def by_process(backend, *rounds):
    """Ten processes, each with these rounds of calls."""
    processes = [Process(index, rounds) for index in range(10)]
    return conclusions.timed(timed(backend, 1.0), processes, MACHINE)


def test_a_noisy_cell_never_ranks_above_a_quicker_one():
    cells = by_process("quick", *[[1.0]] * 5), by_process("steady", *[[2.0]] * 5)
    found = ranking.places([*cells, timed("noisy", 0.1, 0.5, 4, 20, 90)])
    assert [(one.cell.backend, one.rank, one.sharing, one.unbeaten) for one in found] == [
        ("quick", 1, "unsure", True),
        ("steady", 2, "unsure", False),
        ("noisy", 2, "unsure", True),
    ]


def test_equal_medians_are_not_the_same_where_a_few_calls_take_most_of_the_time():
    steady, twin = (by_process(name, *[[1.0] * 9] * 5) for name in "ab")
    uneven = by_process("c", *[[1.0] * 8 + [20.0]] * 5)
    assert [one.sharing for one in ranking.places([steady, twin])] == ["same"] * 2
    assert [one.sharing for one in ranking.places([steady, uneven])] == ["unsure"] * 2
