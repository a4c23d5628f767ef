import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.analysis.pairing import Ratio, outcome
from linbench.bench.report.formatting import duration, factor, listing
from linbench.bench.report.verdict import findings, further_findings, lines, verdict
from linbench.bench.sessions.record import Process

INTERVAL = r" \([\d.,]+–[\d.,]+\)"


@pytest.fixture(scope="session")
def say(session):
    """All findings, less the interval that every ratio must have."""

    def text(cells, **fields):
        made = session(cells, **fields)
        said = "\n".join(lines(findings(made) | further_findings(made)))
        assert not re.search(rf"\d×(?!\d|{INTERVAL})", said)
        return re.sub(INTERVAL, "", said)

    return text


def race(cell, times, **fields):
    """Cells from {backend: {rows: seconds}}."""
    return [
        cell(name, seconds, rows, **fields)
        for name, by_rows in times.items()
        for rows, seconds in by_rows.items()
    ]


def test_one_winner_everywhere_is_one_sentence(cell, say):
    text = say(race(cell, {"jax": {10: 1, 100: 2, 1000: 3}, "numpy": {10: 2, 100: 8, 1000: 9}}))
    assert "Use jax at every size: at 1,000×10 it is 3.0× as fast as numpy." in text
    assert "lead passes" not in text


def test_the_lead_changes_hands_where_the_lines_cross(cell, say):
    text = say(race(cell, {"numpy": {100: 1, 10**6: 16}, "jax": {100: 8, 10**6: 8}}))
    assert "Use numpy at 100×10" in text
    assert "Use jax at 1,000,000×10" in text
    assert "from numpy to jax between 100 and 1,000,000 rows, near 100,000." in text


def test_the_lead_also_changes_hands_across_a_tie_and_along_features(cell, say):
    times = {"numpy": (1, 4, 16), "jax": (4, 4, 4)}
    cells = [cell(n, t, features=10**i) for n in times for i, t in enumerate(times[n])]
    assert "from numpy to jax between 1 and 100 features, near 10." in say(cells)


def test_a_leader_that_did_not_run_has_not_been_overtaken(cell, say):
    assert "lead passes" not in say(race(cell, {"python": {10: 1}, "numpy": {10: 2, 100: 3}}))


def test_the_same_is_said_only_where_it_was_shown(cell, say):
    same = say([cell("numpy", 1.0), cell("jax", 1.01), cell("torch", 5)])
    assert "Use jax or numpy at 1,000×10: they are the same, to within 5%." in same
    unsure = say([cell("numpy", 1.0, wobble=2), cell("jax", 1.2), cell("torch", 9)])
    assert "Could not tell which is fastest: jax or numpy at 1,000×10." in unsure
    assert not re.search("Use|same|tie", unsure)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"backend": "jax"}, {"backend": "numpy"}),
        ({"backend": "numba"}, {"backend": "numba-loops"}),
        ({"backend": "mine", "kind": "contender", "solver": "own"}, {"backend": "numpy"}),
        ({"backend": "sklearn", "kind": "peer", "solver": "own"}, {"backend": "numpy"}),
        ({"backend": "numpy", "threads": 2}, {"backend": "numpy"}),
        ({"backend": "jax", "device": "cuda:0"}, {"backend": "jax"}),
    ],
)
@given(seconds=st.sampled_from([0.3, 0.8, 0.99, 1, 1.04, 1.2, 3]), wobble=st.floats(1, 2))
def test_every_sentence_keeps_to_the_outcome(cell, say, first, second, seconds, wobble):
    cells = [cell(seconds=seconds, wobble=wobble, import_seconds=1, **first)]
    cells.append(cell(seconds=1, **second))
    text, result = say(cells).lower(), outcome(*cells)
    assert ("could not tell" in text) == (result == "unsure")
    assert ("the same" in text) == (result == "same")
    assert bool(re.search("× (as fast|faster|slower|at)", text)) == (result in ("faster", "slower"))


@pytest.mark.parametrize(
    ("lost", "where"),
    [
        ([3], "at every size but 3×10"),
        ([5, 6], "up to 4×10"),
        ([1, 2, 3], "from 4×10 up"),
        ([1, 3, 4, 6], "at 2×10 and 5×10"),
    ],
)
def test_sizes_are_named_exactly_and_in_few_words(cell, say, lost, where):
    times = {"jax": dict.fromkeys(range(1, 7), 1), "numpy": dict.fromkeys(range(1, 7), 2)}
    times["numpy"] |= dict.fromkeys(lost, 0.5)
    assert f"Use jax {where}:" in say(race(cell, times))


def test_the_choice_of_library_and_the_gain_from_tuning_are_apart(cell, session, say):
    cells = [cell("numba", 1), cell("numba-loops", 6), cell("numpy", 4)]
    choice, gains, _ = findings(session(cells)).values()
    assert len(choice) == 1 and choice[0].startswith("Use numpy at") and len(gains) == 2
    text = say(cells)
    assert "it is 1.50× as fast as numba-loops." in text
    assert "numba is faster than numba-loops by 6.0× at 1,000×10." in text
    assert "numba is faster than numpy by 4.0× at 1,000×10." in text


def test_a_tuned_backend_without_its_ordinary_twin_is_not_taken_for_the_library(cell, say):
    text = say([cell("numba", 1), cell("numpy", 4), cell("jax", 8)])
    assert "Use numpy" in text and "Use numba" not in text
    assert "hand-vectorised Numba kernels" in text and "add numba-loops to --backends" in text


def test_a_cluster_of_tuned_kernels_is_not_an_ordinary_library(cell, say):
    text = say([cell("dask", 1, workers=2), cell("numpy", 4), cell("jax", 8)])
    assert "Use numpy" in text and "Use dask" not in text


def test_backends_that_ran_only_sgd_keep_the_verdict_beside_an_exact_peer(cell, say):
    loose = {"solver": "sgd", "accuracy": "sgd"}
    peer = cell("sklearn", 9, solver="own", kind="peer")
    assert "Use numpy" in say([cell("numpy", 1, **loose), cell("jax", 4, **loose), peer])


def test_a_solver_is_named_wherever_the_rival_used_another(cell, say):
    gd, direct = cell("numpy", 6), cell("numpy", 2, solver="direct")
    assert "Use numpy (direct) at 1,000×10: it is 3.0× as fast as numpy (gd)" in say([gd, direct])
    mine = cell("mine", 1, solver="own", kind="contender")
    assert "mine is faster than numpy (gd) by 6.0×" in say([gd, mine])


def test_an_iterative_contender_is_placed_in_whole_fits_and_in_epochs(typical, contender, say):
    text = say([*typical(), *contender(slowdown=0.01)])
    for work in ("A whole fit", "An epoch of gd"):
        assert f"{work} in float64: descend is faster than the fastest other entrant at" in text
    assert text.count("At 1,000,000×10 it ranks 1 of 6.") == 2
    assert "Use descend" not in text


def test_a_backend_does_not_tie_with_itself(cell, say):
    cells = [cell("numpy", 1, threads=1), cell("numpy", 1.01, threads=2), cell("jax", 3, threads=2)]
    assert "Use numpy (1 thread) at 1,000×10: it is 3.0× as fast as jax" in say(cells)


@pytest.mark.parametrize(
    "trouble",
    [{"status": "wrong"}, {"flags": ["impossible"]}, {"accuracy": "1e-03"}, {"solver": "sgd"}],
)
def test_only_verified_results_of_one_accuracy_compete(cell, say, trouble):
    text = say([cell("cheat", 0.1, **trouble), cell("jax", 1), cell("numpy", 3)])
    assert "Use jax at 1,000×10: it is 3.0× as fast as numpy" in text
    assert "Use cheat" not in text


@given(st.lists(st.integers(0, 30), min_size=2, max_size=6, unique=True))
def test_the_advice_is_always_the_fastest(cell, say, powers):
    text = say([cell(f"b{power}", 1e-6 * 1.5**power) for power in powers])
    assert f"Use b{min(powers)} at" in text


def test_compilation_pays_after_its_cost_over_the_saving(cell, say):
    cells = race(cell, {"numpy": {10: 0.02, 1000: 0.6}}, import_seconds=0.1)
    cells += race(cell, {"torch": {10: 0.05, 1000: 0.6}}, import_seconds=2.1)
    cells += race(cell, {"jax": {10: 0.05, 1000: 0.55}}, import_seconds=3, wobble=2)
    cells += [
        cell("numba", 0.01, 10, import_seconds=0.3, first_call_seconds=1.01),
        cell("numba", 0.1, 1000, import_seconds=0.3, first_call_seconds=0.1),
        cell("numba-loops", 0.03, 10, import_seconds=0.3, first_call_seconds=0.63),
        cell("numba-loops", 0.5, 1000, import_seconds=0.3),
    ]
    assert say(cells).partition("When compilation pays\n")[2].splitlines()[:5] == [
        "  Against numpy, which starts in 100 ms:",
        "  numba-loops starts in 900 ms, repaid after 8 calls at 1,000×10.",
        "  Could not tell whether the start of jax (3 s) is repaid.",
        "  The start of torch (2.1 s) is never repaid at these sizes.",
        "  hand-tuned numba starts in 1.3 s, repaid after 120 calls at 10×10 and 3 calls at "
        "1,000×10.",
    ]


def test_a_slow_first_call_on_large_data_is_not_compilation(cell, say):
    cells = race(cell, {"numpy": {10: 0.02, 1000: 3}})
    cells += [cell("mine", 0.01, 10), cell("mine", 2, 1000, first_call_seconds=4)]
    assert "compil" not in say(cells)


def test_compilation_is_weighed_on_the_recommended_solver(cell, say):
    cells = [cell("numpy", 50), cell("numpy", 3, solver="direct")]
    cells += [cell("numba", 9, first_call_seconds=19), cell("numba", 1, solver="direct")]
    assert "numba starts in 10 s, repaid after 5 calls" in say(cells)


def test_code_that_is_cached_on_disk_pays_sooner(cell, say):
    numba = cell("numba", 1, import_seconds=1, first_call_seconds=101)
    numba.processes.append(Process(20, [[1]], first_call_seconds=3))
    text = say([numba, cell("numpy", 2)])
    assert "starts in 101 s, repaid after 100 calls" in text
    assert "cached on disk: 3 s, repaid after 3 calls" in text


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


def test_on_a_gpu_the_tuned_kernels_are_set_against_their_library_on_that_gpu(gpu, say):
    text = say(gpu)
    assert "Use jax on cuda:0 at 10,000×100 and 1,000,000×10" in text
    assert "triton on cuda:0 is faster than torch on cuda:0 at every size, by 5.0× at 100" in text
    assert "Use triton" not in text


def test_scaling_with_threads_and_with_workers(cell, say):
    times = {"numba": (4, 1.25), "numpy": (5, 5), "torch": (6, 12)}
    cells = [cell(n, t, threads=1 + 3 * i) for n in times for i, t in enumerate(times[n])]
    text = say([*cells, cell("dask", 9, workers=1), cell("dask", 5, workers=2)])
    assert (
        "4 threads at 1,000×10 leaves numba 3.2× faster, numpy the same and torch 2.00× s" in text
    )
    assert "1 to 2 workers at 1,000×10 leaves dask 1.80× faster" in text


def test_trouble_comes_first(cell, session):
    cells = [cell("numpy", 1), cell("mine", 1, status="wrong")]
    lines = verdict(session(cells, noisy=True, finished=False, pending=[cell("jax", 1)]))
    assert lines[0] == "Take care"
    assert "unfinished, with 1 cell to go" in lines[1]
    assert "too noisy" in lines[2]
    assert "mine gave a wrong answer in 1 cell" in lines[3]
    assert "nothing is ranked" in verdict(session([]))[1]


def test_what_the_budget_left_out_is_a_caution(cell, session):
    left = {"status": "skipped", "flags": ["budget"], "reason": "the budget ran out"}
    cells = [cell("numpy", 1), cell("jax", 1, **left), cell("mine", 1, kind="contender", **left)]
    assert findings(session(cells))["Take care"] == [
        "The budget left out 2 of 3 cells, with all those of jax: a larger --budget measures more.",
        "mine was never measured: the budget ran out.",
    ]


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


@given(st.floats(1e-4, 1e6), st.floats(1.001, 100))
def test_a_printed_interval_holds_the_true_one(value, spread):
    text = factor(Ratio(value, value / spread, value * spread))
    shown, low, high = map(float, re.findall(r"[\d.]+", text.replace(",", "")))
    assert shown == pytest.approx(value, rel=0.025)  # half a step of 0.1 at 2.0
    assert low < high
    assert low - value / spread <= 1e-4 * value and value * spread - high <= 1e-4 * value


def test_long_lists_are_cut_short():
    assert listing("aabcde", most=3) == "a, b and 3 more"
