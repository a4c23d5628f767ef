import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench import InputError
from linbench.bench.analysis.compare import TURNS, compare
from linbench.bench.analysis.conclusions import skipped
from linbench.bench.analysis.ranking import estimate
from linbench.bench.report.changes import summary
from linbench.bench.run.forecast import reason_to_skip
from linbench.bench.run.settings import SessionSettings
from linbench.bench.sessions.record import (
    Cell,
    Device,
    Machine,
    Process,
    Session,
    read_session,
    write_session,
)

TRIALS = 200


def cell(name, times, **fields):
    """A cell from the times of each process's rounds."""
    processes = [Process(i, [[time] for time in rounds]) for i, rounds in enumerate(times)]
    known = {"status": "ok", "seconds": estimate(processes).seconds, "processes": processes}
    return replace(Cell("synthetic", 1000, 10, name, "gd", "converge", **known), **fields)


def steady(name, seconds=1.0, **fields):
    return cell(name, [[seconds] * 3] * 3, **fields)


def session(*cells, processor="Test CPU", **fields):
    machine = Machine("Linux x86_64", 2, {"cpu": Device(processor)})
    return Session("2026-01-01T00:00:00Z", machine, cells=list(cells), **fields)


def outcomes(before, after, **options):
    return [change.outcome for change in compare(before, after, **options).changes]


def simulated(rng, slowdowns, processes, spread):
    """A shared machine: a drift for the session, an offset for each process, and a neighbour that
    slows a quarter of all rounds by up to double."""
    drift = rng.gauss(0, 0.02)

    def process(slowdown):
        level = slowdown * math.exp(drift + rng.gauss(0, spread))
        bursts = (rng.uniform(1.1, 2) if rng.random() < 0.25 else 1 for _ in range(5))
        return [level * burst * (1 + rng.expovariate(50)) for burst in bursts]

    times = ([process(slowdown) for _ in range(processes)] for slowdown in slowdowns)
    return session(*(cell(f"b{i}", rounds) for i, rounds in enumerate(times)))


@pytest.mark.parametrize(
    ("cells", "processes", "spread"),
    [(1, 1, 0.03), (1, 3, 0.05), (10, 1, 0.03), (10, 2, 0.04), (40, 3, 0.05), (10, 6, 0.08)],
)
def test_false_alarms_and_misses_are_each_under_one_in_twenty(cells, processes, spread):
    rng = random.Random(0)
    alarms = caught_one = caught_all = 0
    for _ in range(TRIALS):
        before, same, one, every = (
            simulated(rng, slowdowns, processes, spread)
            for slowdowns in ([1] * cells, [1] * cells, [1.5] + [1] * (cells - 1), [1.5] * cells)
        )
        alarms += bool(compare(before, same).failures)
        caught_one += outcomes(before, one)[0] == "slower"
        assert compare(before, one).outcome != "passed"
        caught_all += bool(compare(before, every).failures)
    assert alarms <= TRIALS / 20
    assert min(caught_one, caught_all) >= TRIALS * 19 / 20


def test_processes_that_differ_widely_raise_few_false_alarms():
    rng = random.Random(0)
    pairs = ([simulated(rng, [1] * 20, 3, 0.2) for _ in range(2)] for _ in range(TRIALS))
    assert sum(bool(compare(*pair).failures) for pair in pairs) <= TRIALS / 20


@given(st.floats(0.1, 10), st.integers(1, 5), st.randoms(use_true_random=False))
def test_a_scaled_copy_has_that_ratio_and_swapping_inverts_it(factor, processes, rng):
    times = [[rng.uniform(1, 2) for _ in range(3)] for _ in range(processes)]
    before = session(cell("a", times))
    after = session(cell("a", [[time * factor for time in rounds] for rounds in times]))
    forward, back = (compare(*pair).changes[0].ratio for pair in ((before, after), (after, before)))
    assert forward.low < forward.value == pytest.approx(factor)
    assert forward.low == pytest.approx(1 / back.high)


def test_more_cells_widen_each_interval():
    few, many = (session(*(steady(str(i)) for i in range(n))) for n in (1, 50))
    assert compare(few, few).changes[0].ratio.high < compare(many, many).changes[0].ratio.high


@pytest.mark.parametrize(
    ("seconds", "threshold", "outcome"),
    [
        (1.0, 1.2, "same"),
        (0.5, 1.2, "faster"),
        (1.0, 1.05, "unsure"),
        (1.15, 1.2, "unsure"),
        (1.15, 1.3, "slightly slower"),
        (1.15, 1.1, "slower"),
        (3.0, 1.2, "slower"),
    ],
)
def test_a_slowdown_fails_from_the_threshold(seconds, threshold, outcome):
    pair = session(steady("a")), session(steady("a", seconds))
    assert outcomes(*pair, threshold=threshold) == [outcome]


@given(st.floats(0.5, 2), st.floats(1, 1.5), st.booleans(), st.integers(0, 999))
def test_nothing_passes_unless_its_interval_rules_out_the_threshold(factor, threshold, turns, seed):
    rng = random.Random(seed)
    pair = [simulated(rng, [1, slowdown], 4, 0.05) for slowdown in (1, factor)]
    for one in pair:
        one.fingerprints = {TURNS: "a"} if turns else {}
    comparison = compare(*pair, threshold)
    ruled_out = [change.ratio.high < threshold for change in comparison.changes]
    assert (comparison.outcome == "passed") == all(ruled_out)
    assert [
        change.outcome not in ("slower", "unsure") for change in comparison.changes
    ] == ruled_out
    assert summary(comparison)[-1].startswith("Passed") == all(ruled_out)


def test_twice_the_work_on_an_erratic_machine_is_not_passed():
    before, after = (session(cell("a", [[n, 3 * n], [2 * n, 5 * n]])) for n in (1, 2))
    assert compare(before, after).outcome == "unsure"


def test_only_sessions_that_took_turns_are_compared_in_pairs():
    drift = [1, 3, 2, 5, 1.5, 4, 2.5, 6]
    before, after, stranger = (
        session(cell("a", [[d * n] * 5 for d in drift]), fingerprints={TURNS: token})
        for n, token in ((1, "a"), (1.15, "a"), (1.15, "b"))
    )
    assert outcomes(before, after) == ["slower"]
    assert outcomes(before, stranger) == ["unsure"]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("flags", [[], ["budget"]])
def test_a_cell_that_a_session_never_reached_is_unsure(side, flags):
    missed = replace(steady("b"), status="skipped", reason="the budget" * len(flags), flags=flags)
    pair = [session(steady("a"), steady("b")), session(steady("a"), steady("b"))]
    pair[side] = session(steady("a"), missed) if flags else session(steady("a"), pending=[missed])
    assert outcomes(*pair) == ["same", "unsure"]


def test_a_machine_that_is_busy_for_most_of_a_session_raises_no_alarm():
    calm, busy = [[1] * 3] * 10, [[1.4] * 3] * 8 + [[1] * 3] * 2
    assert outcomes(session(cell("a", calm)), session(cell("a", busy))) == ["same"]
    slower = [[1.5] * 3] * 10
    assert outcomes(session(cell("a", busy)), session(cell("a", slower))) == ["slower"]


def test_one_disturbed_process_neither_raises_an_alarm_nor_hides_a_slowdown():
    before = session(steady("a"))
    assert outcomes(before, session(cell("a", [[1] * 3, [1] * 3, [4] * 3]))) == ["same"]
    assert outcomes(before, session(cell("a", [[1.5] * 3, [1.5] * 3, [6] * 3]))) == ["slower"]


def test_fixed_work_is_compared_per_epoch_and_a_whole_fit_is_not():
    for mode, outcome in (("epochs", "same"), ("converge", "slower")):
        pair = (session(steady("a", n, mode=mode, epochs=10 * n)) for n in (1, 2))
        assert outcomes(*pair) == [outcome]


@pytest.mark.parametrize(
    ("old", "new", "outcome", "fails"),
    [
        ({}, {"status": "wrong"}, "broke", True),
        ({}, {"status": "timeout"}, "broke", True),
        ({}, {"flags": ["impossible"]}, "broke", True),
        ({}, {"status": "skipped", "reason": "not installed"}, "vanished", True),
        ({}, None, "vanished", True),
        ({"status": "wrong"}, None, "vanished", True),
        (None, {"status": "wrong"}, "broke", True),
        ({"status": "timeout"}, {"status": "wrong"}, "broke", True),
        ({"status": "wrong"}, {"status": "wrong"}, "still broken", False),
        ({"status": "wrong"}, {}, "fixed", False),
        (None, {}, "new", False),
        ({"kind": "peer"}, {"kind": "peer", "status": "wrong"}, "peer's fault", False),
    ],
)
def test_changes_of_status(old, new, outcome, fails):
    pair = (
        session(steady("a"), *([] if fields is None else [steady("b", **fields)]))
        for fields in (old, new)
    )
    comparison = compare(*pair)
    assert [change.outcome for change in comparison.changes] == ["same", outcome]
    assert bool(comparison.failures) == fails


def test_a_cell_skipped_for_its_predicted_time_vanishes_only_under_a_new_limit(tmp_path):
    small, large = steady("python", 1.0), steady("python", 2.9, rows=3100)
    reason = reason_to_skip(large, [small], SessionSettings(python_limit=3.0))
    after = [small, skipped(replace(large, status="skipped"), reason, "predicted")]
    before = session(small, large, settings={"python_limit": 3.0})
    assert outcomes(before, session(*after, settings={"python_limit": 3.0}))[1] == "not rerun"
    assert outcomes(before, session(*after, settings={"python_limit": 1.0}))[1] == "vanished"
    own = [replace(one, kind="contender") for one in after]
    assert outcomes(before, session(*own, settings={"python_limit": 3.0}))[1] == "unsure"
    unflagged = session(small, replace(after[1], flags=[]), settings={"python_limit": 3.0})
    assert outcomes(before, unflagged)[1] == "vanished"
    # The first release stored no flag.
    write_session(unflagged, tmp_path)
    assert outcomes(before, read_session(tmp_path))[1] == "not rerun"


def test_thread_counts_are_matched_where_several_were_measured():
    before = session(steady("a", 2, threads=1), steady("a", 1, threads=2))
    assert outcomes(before, session(steady("a", 2, threads=2))) == ["slower", "vanished"]


def test_other_data_is_mentioned():
    pair = (session(steady("a"), fingerprints={"code": h, "data a.csv": h}) for h in "12")
    assert compare(*pair).warnings == ["The hashes of data a.csv differ: 1 before, 2 after."]


def test_other_machines_are_compared_and_said_to_differ():
    before = session(steady("a", threads=2), steady("python"), versions={"numpy": "1"})
    after = session(
        steady("a", threads=8), steady("python"), processor="Other CPU", versions={"numpy": "2"}
    )
    assert outcomes(before, after) == ["same", "same"]
    said = " ".join(compare(before, after).warnings)
    assert all(
        f"The {w} differ" in said for w in ("machines", "thread counts", "versions of numpy")
    )
    assert compare(before, before).warnings == []


def test_a_comparison_that_could_not_fail_is_refused():
    with pytest.raises(InputError, match="no verified time"):
        compare(session(), session(steady("a")))
    with pytest.raises(InputError, match="--threshold"):
        compare(session(steady("a")), session(steady("a")), threshold=math.nan)


def test_the_command_is_a_gate(cli, tmp_path):
    name = "\x1b[2J<b>"
    write_session(session(steady(name)), tmp_path / "before")
    write_session(session(steady(name, 1.5), processor="Other CPU"), tmp_path / "after")
    assert cli("compare", "before", "before").returncode == 0
    assert cli("compare", "before", "nowhere").returncode == 2
    assert cli("compare", "before", "after", "--sizes", "10x1").returncode == 2
    unsure = cli("compare", "before", "before", "--threshold", "1.01")
    assert unsure.returncode == 3
    assert "Could not tell" in unsure.stdout
    assert "Passed" not in unsure.stdout
    slower = cli("compare", "before", "after")
    assert slower.returncode == 1
    assert all(text in slower.stdout for text in ("1.50× (", "SLOWER", "machines differ", "\\x1b"))
    assert "\x1b" not in slower.stdout
    marked = cli("compare", "before", "after", "--markdown")
    assert marked.returncode == 1
    assert "**SLOWER**" in marked.stdout
    assert "<b>" not in marked.stdout
