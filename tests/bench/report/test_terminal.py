"""A session as the terminal shows it."""

import re

import pytest

from linbench.cli.render.session import print_session, progress

SCREEN = 38  # of 40 lines, `linbench run` needs two for the folder and the report


@pytest.fixture
def shown(session, capsys, monkeypatch):
    def show(cells, columns=100, tables=False):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_session(session(cells), tables)
        return capsys.readouterr().out

    return show


def rows(text, name):
    return [line.split()[1:] for line in text.splitlines() if re.match(rf"{name}  +\d", line)]


def test_a_usual_session_is_shown_whole(shown, typical):
    text = shown(typical())
    assert text.splitlines()[0].split() == ["100×10", "10,000×10", "10,000×100", "1,000,000×10"]
    assert [row[:3] for row in rows(text, r"numba\*")] == [["60", "µs", "1"], ["2", "µs", "1"]]
    assert "* hand-tuned" in text and "When compilation pays" in text and "say more" not in text


@pytest.mark.parametrize("columns", [80, 100, 200])
@pytest.mark.parametrize("kind", ["varied", "gpu", "full"])
def test_any_session_fits_one_screen_with_both_answers(shown, varied, gpu, full, kind, columns):
    backends = [cell for cell in full if cell.kind != "contender"]
    cells = {"varied": list(varied()), "gpu": gpu, "full": backends}[kind]
    text = shown(cells, columns)
    lines = text.splitlines()
    assert len(lines) <= SCREEN and max(map(len, lines)) <= columns
    assert lines[0].endswith("1,000,000×10")
    named = {line.split()[0].rstrip("*") for line in lines if line}
    assert named >= {cell.backend for cell in cells if cell.kind == "backend"}
    assert "Use numba-loops" in text and "is faster than numba-loops" in text


def test_what_has_no_room_is_behind_the_option(shown, full):
    brief, whole = shown(full), shown(full, tables=True)
    assert len(brief.splitlines()) <= SCREEN and "--tables say more" in brief
    assert "The budget left out 2,000" in brief and rows(brief, "descend")
    assert "Ready-made solvers" not in brief and "Ready-made solvers" in whole


def test_an_iterative_contender_has_a_row_in_both_parts_of_the_table(shown, typical, contender):
    text = shown([*typical(), *contender()])
    assert [row[:2] for row in rows(text, "descend")] == [["1.98", "ms"], ["66", "µs"]]
    assert len(text.splitlines()) <= SCREEN


@pytest.mark.parametrize("tables", [False, True])
def test_a_shared_rank_says_whether_the_two_are_the_same(shown, cell, tables):
    same = shown([cell("numpy", 1), cell("jax", 1.01)], tables=tables)
    assert same.count("1=") == 3 and "1?" not in same and "1= the same" in same
    unsure = shown([cell("numpy", 1, wobble=2), cell("jax", 1.2)], tables=tables)
    assert unsure.count("1?") == 3 and "1=" not in unsure and "same" not in unsure


def test_no_fault_of_a_contender_gives_way_to_the_screen(shown, typical, cell):
    fault = {"kind": "contender", "solver": "own", "status": "failed"}
    faults = [cell(f"f{n}", 1, 100, reason=f"raised {'E' * n}", **fault) for n in range(1, 30)]
    text = shown([*typical(), *faults])
    assert all(f"{one.backend} (100×10) failed: {one.reason}\n" in text for one in faults)


def test_the_log_of_many_passes_is_short(cell, capsys):
    cells = [cell("numpy", 1, 10**power) for power in range(1, 8)]
    with progress() as show:
        for index in range(40):
            for done, one in enumerate(cells):
                show(index, done, len(cells), one)
    passes = re.findall(r"pass (\d+)", capsys.readouterr().err)
    assert list(map(int, passes)) == [1] * 7 + [2, 4, 8, 16, 32]


def test_other_kinds_of_data_are_not_called_sizes(shown, cell):
    cells = [cell("numpy", 1, dataset=f"kind-of-data-{n}") for n in range(7)]
    text = shown(cells)
    left_out = 7 - text.splitlines()[0].count("kind-of-data")
    assert f"--tables shows {left_out} more datasets." in text
    assert "more sizes." in shown([cell("numpy", 1, 10**6 + n) for n in range(20)])
