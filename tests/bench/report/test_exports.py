import csv
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from linbench import InputError
from linbench.bench.report import markdown, tables
from linbench.bench.report.cost_figures import share_of_limit
from linbench.bench.report.exports import export
from linbench.bench.report.overlay import Entry, read_sessions
from linbench.bench.sessions.record import FLAGS

HOSTILE = '=cmd|"/c x"!A1 <img src=x> [a](b) \\"+x+" **@all** \x1b[2J'


def rendered(text):
    """The kinds of inline element in some Markdown, and the text of each block."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = [token.children for token in parser.parse(text) if token.type == "inline"]
    kinds = {child.type for children in blocks for child in children}
    return kinds, ["".join(child.content for child in children) for children in blocks]


def test_the_command_prints_the_verdict_and_writes_the_page(cli, saved, typical):
    folder = saved(typical())
    done = cli("report", folder)
    assert done.returncode == 0, done.stderr
    assert "Use numba-loops at 100×10" in done.stdout
    assert "Use numba-loops at 100×10" in (folder / "report.html").read_text(encoding="utf-8")


def test_a_terminal_gets_no_control_characters(cli, saved, cell):
    done = cli("report", saved([cell(HOSTILE, 1)]), "-o", "a.md")
    assert "\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "not a session"),
        (["trial", "-o", "report.pdf"], "must end in"),
        (["trial", "-o", "trial/session.json"], "keeps its samples"),
        (["trial", "-o", "missing/report.md"], "does not exist"),
        (["trial", "-o", "a.svg", "--section", "tim"], "choose from agreement, time"),
        (["trial", "--solver", "gd"], "--out FILE.png"),
        (["trial", "-o", "a.svg", "--solver", "adam"], "Measured: gd, float64"),
    ],
)
def test_bad_usage_is_explained_and_loses_nothing(cli, saved, cell, arguments, message):
    samples = saved([cell("numpy", 1)]) / "session.json"
    before = samples.read_bytes()
    done = cli("report", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert samples.read_bytes() == before


def test_a_missing_chart_library_is_named(saved, cell, tmp_path):
    code = "import sys; sys.modules['altair'] = None; from linbench.cli import main; main()"
    command = [sys.executable, "-c", code, "report", saved([cell("numpy", 1)])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install altair" in done.stderr


def test_markdown_holds_the_verdict_the_times_and_the_reasons(saved, typical, tmp_path):
    export(read_sessions([saved(typical())]), tmp_path / "a.md")
    _, blocks = rendered((tmp_path / "a.md").read_text(encoding="utf-8"))
    assert any(block.startswith("Use numba-loops at 100×10") for block in blocks)
    assert {"60 µs (58.8–61.2 µs; rank 1)", "would take too long", "Test CPU"} <= set(blocks)
    assert {"hand-vectorised Numba kernels", "plain @njit loops, with prange"} <= set(blocks)


@given(st.lists(st.sampled_from([*"a1 \\`*_[]()<>|&~!#@-+.\n", "<b>", "&lt;", "://"])).map("".join))
def test_any_name_is_one_cell_and_one_bullet_of_plain_markdown(name):
    table = markdown.table(tables.TextTable("", ["a", "b"], [[name, "end"]]))
    kinds, blocks = rendered(f"{table}\n\n{markdown.bullets([name + 'x'])}")
    assert kinds <= {"text", "code_inline"}
    assert len(blocks) == 5
    assert blocks[3] == "end"
    if "code_inline" not in kinds:
        assert blocks[2] == name.replace("\n", " ").strip()
        assert blocks[4] == name.replace("\n", " ").lstrip() + "x"


def test_markdown_mentions_and_links_nobody():
    assert markdown.text("ask @all at www.example.com") == "ask ` @all ` at ` www.example.com `"


def test_csv_keeps_numbers_exact_and_formulas_out(saved, cell, tmp_path):
    export(read_sessions([saved([cell(HOSTILE, 1 / 3), cell("numpy", 0.1)])]), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        hostile, plain = csv.DictReader(file)
    assert hostile["backend"] == "'" + HOSTILE.replace("\x1b", " ")
    assert float(hostile["seconds"]) == 1 / 3
    assert (plain["backend"], plain["rank"], hostile["rank"]) == ("numpy", "1", "2")


def test_csv_says_how_a_rank_is_shared(saved, cell, tmp_path):
    cells = [cell("a", 1), cell("b", 1), cell("c", 5), cell("d", 20, wobble=1.3), cell("e", 21)]
    export(read_sessions([saved(cells)]), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        places = [f"{row['rank']} {row['sharing']}" for row in csv.DictReader(file)]
    assert places == ["1 same", "1 same", "3 alone", "4 unsure", "4 unsure"]


def test_a_version_1_session_opens_whole_in_every_format(tmp_path):
    (session,) = read_sessions([Path(__file__).parents[1] / "fixtures" / "session-v1"])
    for suffix in (".html", ".md", ".csv", ".svg"):
        export([session], tmp_path / f"a{suffix}")
        text = (tmp_path / f"a{suffix}").read_text(encoding="utf-8")
        assert all(cell.backend in text for cell in session.cells), suffix
    rows = (tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()
    assert len(rows) == 1 + len(session.cells)


def test_pytest_benchmark_reads_the_json(saved, cell, tmp_path):
    cells = [cell("numba", 0.25), cell(HOSTILE, 0.5), cell("bad", 0.1, status="wrong")]
    export(read_sessions([saved(cells)]), tmp_path / "a.json")
    command = [
        "-m",
        "pytest_benchmark",
        "compare",
        "a.json",
        "--csv=b.csv",
        "--group-by=param:rows",
    ]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert "converge[numba-gd" in done.stdout, done.stderr
    with (tmp_path / "b.csv").open(newline="") as file:
        assert sorted(float(row["median"]) for row in csv.DictReader(file)) == [0.25, 0.5]
    assert "\\u001b" not in (tmp_path / "a.json").read_text()


def test_an_overlay_tells_sessions_of_one_name_apart(saved, cell, tmp_path):
    folders = [saved([cell("numpy", seconds)], f"{seconds}/run") for seconds in (1, 2)]
    export(read_sessions(folders), tmp_path / "a.json")
    benchmarks = json.loads((tmp_path / "a.json").read_text())["benchmarks"]
    assert len({benchmark["fullname"] for benchmark in benchmarks}) == 2


def test_pictures_hold_the_charts_with_names_as_text(saved, cell, tmp_path):
    cells = [cell(name, rows / 1e3, rows) for name in ("numpy", "<b>&\x01") for rows in (10, 100)]
    folder = saved(cells)
    export(read_sessions([folder]), tmp_path / "a.svg")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()}
    assert {"Time against rows, whole fit", "<b>&", "100 ms"} <= texts
    export(read_sessions([folder]), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="Measured: nothing"):
        export(read_sessions([saved([], "empty")]), tmp_path / "b.png")


def test_every_unranked_cell_is_listed_with_its_reason(cell, session):
    slow = {"status": "skipped", "reason": "slow"}
    cells = [cell("python", 1, rows, solver=s, **slow) for rows in (10, 20) for s in ("gd", "cd")]
    cells += [
        cell("python", 1, 20, solver="adam", **slow),
        cell("lazy", 1, flags=["impossible"], reason=FLAGS["impossible"]),
    ]
    rows = tables.unranked([session(cells, pending=[cell("jax", 1)])]).rows
    assert [row[:2] for row in rows] == [
        ["lazy", "too fast"],
        ["python", "skipped"],
        ["jax", "not run"],
    ]
    assert rows[1][2:] == [
        "slow",
        "gd and cd · float64 · whole fit · 10×10 and 20×10; adam · float64 · whole fit · 20×10",
    ]


@pytest.mark.parametrize(("flops", "share"), [(10**9, 0.25), (5 * 10**10, 0.5)])
def test_the_limit_is_bandwidth_or_arithmetic_whichever_binds(cell, session, flops, share):
    measured = cell("numba", 2.0, least_bytes=10**10, least_flops=flops)
    assert share_of_limit(Entry(measured, session([measured]), "")) == share
