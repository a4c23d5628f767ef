import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.report.formatting import duration, listing
from linbench.bench.report.verdict import verdict
from linbench.bench.sessions.record import Process


@pytest.fixture(scope="session")
def say(session):
    return lambda cells, **fields: "\n".join(verdict(session(cells, **fields)))


def race(cell, times, **fields):
    """Cells from {backend: {rows: seconds}}."""
    return [
        cell(name, seconds, rows, **fields)
        for name, by_rows in times.items()
        for rows, seconds in by_rows.items()
    ]


def test_one_winner_everywhere_is_one_sentence(cell, say):
    text = say(race(cell, {"numba": {10: 1, 100: 2, 1000: 3}, "numpy": {10: 2, 100: 8, 1000: 9}}))
    assert "Use numba at every size from 10×10 to 1,000×10: it is 2× to 4× as fast as numpy" in text
    assert "lead passes" not in text


def test_the_lead_changes_hands_where_the_lines_cross(cell, say):
    text = say(race(cell, {"numba": {100: 1, 10**6: 16}, "jax": {100: 8, 10**6: 8}}))
    assert "Use numba at 100×10" in text
    assert "Use jax at 1,000,000×10" in text
    assert "from numba to jax between 100 and 1,000,000 rows, near 100,000." in text


def test_the_lead_also_changes_hands_across_a_tie_and_along_features(cell, say):
    times = {"numba": (1, 4, 16), "jax": (4, 4, 4)}
    cells = [cell(n, t, features=10**i) for n in times for i, t in enumerate(times[n])]
    assert "from numba to jax between 1 and 100 features, near 10." in say(cells)


def test_a_leader_that_did_not_run_has_not_been_overtaken(cell, say):
    assert "lead passes" not in say(race(cell, {"python": {10: 1}, "numpy": {10: 2, 100: 3}}))


def test_a_tie_is_called_a_tie(cell, say):
    text = say([cell("numba", 1.0, spread=0.2), cell("jax", 1.2), cell("numpy", 5)])
    assert "jax and numba tie for fastest at 1,000×10" in text
    assert "Use" not in text


def test_a_nearly_clean_sweep_names_the_exception(cell, say):
    times = {"numba": dict.fromkeys(range(1, 7), 1), "numpy": dict.fromkeys(range(1, 7), 2)}
    times["numpy"][3] = 1
    assert "Use numba at every size from 1×10 to 6×10 but 3×10:" in say(race(cell, times))


def test_a_solver_is_named_wherever_the_rival_used_another(cell, say):
    gd, direct = cell("numpy", 4), cell("numpy", 2, solver="direct")
    assert "Use numpy (direct) at 1,000×10: it is 2× as fast as numpy (gd)" in say([gd, direct])
    assert "4× as fast as numpy (gd)" in say([gd, cell("mine", 1, solver="own", kind="contender")])


def test_a_backend_does_not_tie_with_itself(cell, say):
    cells = [cell("numba", 1, threads=1), cell("numba", 1.01, threads=2), cell("jax", 3, threads=2)]
    assert "Use numba (1 thread) at 1,000×10: it is 3× as fast as jax" in say(cells)


@pytest.mark.parametrize(
    "trouble",
    [{"status": "wrong"}, {"flags": ["impossible"]}, {"accuracy": "1e-03"}, {"solver": "sgd"}],
)
def test_only_verified_results_of_one_accuracy_compete(cell, say, trouble):
    text = say([cell("cheat", 0.1, **trouble), cell("numba", 1), cell("numpy", 2)])
    assert "Use numba at 1,000×10: it is 2× as fast as numpy" in text
    assert "Use cheat" not in text


@given(st.lists(st.integers(0, 30), min_size=2, max_size=6, unique=True))
def test_the_advice_is_always_the_fastest(cell, say, powers):
    text = say([cell(f"b{power}", 1e-6 * 1.5**power) for power in powers])
    assert f"Use b{min(powers)} at" in text


def test_compilation_pays_after_its_cost_over_the_saving(cell, say):
    cells = race(cell, {"numpy": {10: 0.02, 1000: 0.6}}, import_seconds=0.1)
    cells += race(cell, {"torch": {10: 0.05, 1000: 0.6}}, import_seconds=2.1)
    cells += [
        cell("numba", 0.01, 10, import_seconds=0.3, first_call_seconds=1.01),
        cell("numba", 0.1, 1000, import_seconds=0.3, first_call_seconds=0.1),
    ]
    text = say(cells)
    assert "numba takes 1.2 s longer than numpy" in text
    assert "after 120 calls at 10×10 and 3 calls at 1,000×10." in text
    assert "torch takes 2 s longer than numpy to start, and never repays" in text


def test_a_slow_first_call_on_large_data_is_not_compilation(cell, say):
    cells = race(cell, {"numpy": {10: 0.02, 1000: 3}})
    cells += [cell("mine", 0.01, 10), cell("mine", 2, 1000, first_call_seconds=4)]
    assert "compil" not in say(cells)


def test_compilation_is_weighed_on_the_recommended_solver(cell, say):
    cells = [cell("numpy", 50), cell("numpy", 3, solver="direct")]
    cells += [cell("numba", 9, first_call_seconds=19), cell("numba", 1, solver="direct")]
    assert "numba (direct) takes 10 s longer" in say(cells) and "after 5 calls" in say(cells)


def test_code_that_is_cached_on_disk_pays_sooner(cell, say):
    numba = cell("numba", 1, import_seconds=1, first_call_seconds=101)
    numba.processes.append(Process(1, [[1]], first_call_seconds=3))
    text = say([numba, cell("numpy", 2)])
    assert "101 s longer than numpy to import and compile, and repays that after 100 calls" in text
    assert "on disk it takes 3 s longer, and repays that after 3 calls" in text


def on_devices(cell, cpu, gpu, transfers):
    fixed = {"mode": "epochs", "epochs": 10}
    return race(cell, {"numba": cpu}, transfer_seconds=0.1, **fixed) + [
        cell("triton", gpu[rows], rows, device="cuda", transfer_seconds=transfer, **fixed)
        for rows, transfer in zip(gpu, transfers, strict=True)
    ]


def test_the_gpu_repays_its_transfer_from_a_size_and_a_number_of_epochs(cell, say):
    cpu, gpu = {10: 0.01, 1000: 0.3, 10**6: 5.5}, {10: 0.1, 1000: 0.1, 10**6: 0.5}
    text = say(on_devices(cell, cpu, gpu, (0.2, 0.9, 1.5)))
    assert "the GPU is faster from 1,000×10 up" in text
    assert "after 40 epochs at 1,000×10 and 3 epochs at 1,000,000×10." in text


def test_a_gpu_that_wins_only_in_the_middle_or_never_is_not_oversold(cell, say):
    text = say(on_devices(cell, {10: 1, 100: 3, 1000: 3}, {10: 2, 100: 2, 1000: 9}, (1, 1, 1)))
    assert "the GPU is faster at 100×10, and" in text
    assert "never repays the transfer" in say(on_devices(cell, {10: 1}, {10: 1}, (1,)))


def test_scaling_with_threads_and_with_workers(cell, say):
    times = {"numba": (4, 1.25), "numpy": (5, 5), "torch": (6, 12)}
    cells = [cell(n, t, threads=1 + 3 * i) for n in times for i, t in enumerate(times[n])]
    text = say([*cells, cell("dask", 9, workers=1), cell("dask", 5, workers=2)])
    assert "1 to 4 threads leaves numba 3.2× as fast, numpy unchanged and torch 2× as slow" in text
    assert "1 to 2 workers leaves dask 1.8× as fast" in text


def test_trouble_comes_first(cell, session):
    cells = [cell("numpy", 1), cell("mine", 1, status="wrong")]
    lines = verdict(session(cells, noisy=True, finished=False, pending=[cell("jax", 1)]))
    assert lines[0] == "Take care"
    assert "unfinished, with 1 cell to go" in lines[1]
    assert "too noisy" in lines[2]
    assert "mine gave a wrong answer in 1 cell" in lines[3]
    assert "nothing is ranked" in verdict(session([]))[1]


def test_agreement_is_the_worst_ranked_error_rounded_down(cell, say):
    cells = [cell("numpy", 1, theta_error=2e-10), cell("jax", 2, theta_error=0.0)]
    assert "at least 9 digits in float64" in say(cells)


def test_the_verdict_and_text_exports_load_no_chart_library():
    modules = "linbench.bench.report.verdict, linbench.bench.report.exports, linbench.cli.compare"
    code = f"import sys, {modules}; print({{'altair', 'vl_convert', 'numpy'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(2.5e-8, "25 ns"), (9.9996e-4, "1 ms"), (0.01234, "12.3 ms"), (1234.0, "1,230 s")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_long_lists_are_cut_short():
    assert listing("aabcde", most=3) == "a, b and 3 more"
