"""A session in the terminal: its progress, and then its results."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from linbench.bench.analysis import ranking
from linbench.bench.oracle.textbook import STATEMENTS
from linbench.bench.report.formatting import duration, memory
from linbench.bench.report.labels import implementation, rank_legend, rank_text, size_of
from linbench.bench.report.verdict import findings, further_findings
from linbench.bench.run.runner import OnProgress
from linbench.bench.sessions.record import FLAGS, Cell, Session
from linbench.cli.render import summary
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import notice, printable

_HEADINGS = ["rank", "backend", "solver", "time", "95% interval", "first call", "memory", "error"]


@contextmanager
def progress() -> Iterator[OnProgress]:
    """A bar on a terminal, and in a log a line for each size and for passes 2, 4, 8 and so on."""
    bar = Progress(
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,  # a drawing thread would compete with the calls being timed
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task("")
    logged: set[object] = set()

    def show(index: int, done: int, total: int, cell: Cell) -> None:
        place = f"pass {index + 1}: {cell.dataset} {cell.rows:,}x{cell.features:,}"
        text = printable(f"{place}, {cell.backend} {cell.solver}")
        bar.start()  # only now, after the notices on the data
        bar.update(task, completed=done, total=total, description=text, refresh=True)
        milestones = {size_of(cell), (index + 1).bit_length()}
        if bar.disable and not milestones <= logged:
            logged.update(milestones)
            notice(place)

    try:
        yield show
    finally:
        bar.stop()


def print_session(session: Session, tables: bool = False) -> None:
    """One table and the verdict, or with `tables` every ranking and every finding."""
    width = max(40, shutil.get_terminal_size((summary.PROSE_WIDTH, 0)).columns)
    if tables:
        _print_tables(session)
        print(*summary.prose(findings(session) | further_findings(session), width), sep="\n")
    else:
        print(*summary.screen(session, width), sep="\n")


def _print_tables(session: Session) -> None:
    threads = len({cell.threads for cell in session.cells if cell.traits.threaded}) > 1
    ranks = []
    for title, cells in ranking.grouped(session.cells, _title).items():
        rows = _rows(cells, threads)
        ranks += [row[0] for row in rows]
        print(printable(title))
        print(*(f"  {line}" for line in aligned([_HEADINGS, *rows])), "", sep="\n")
    shown = {flag for cell in filter(ranking.is_ranked, session.cells) for flag in cell.flags}
    legend = [f"{flag}: {meaning}." for flag, meaning in FLAGS.items() if flag in shown]
    if legend := [f"{meaning}." for meaning in rank_legend(ranks)] + legend:
        print(*legend, "", sep="\n")


def _title(cell: Cell) -> str:
    work, stated = "a whole fit", STATEMENTS.get(cell.solver)
    if cell.mode == "epochs":
        epochs = stated.timed.epochs if stated and stated.timed else cell.epochs
        work = f"{epochs} epochs of {cell.solver}, with the data in place"
    elif cell.method.loose_tol:
        work += f" to {cell.solver}'s looser tolerance"
    return f"{size_of(cell)}, {cell.dtype}: {work}"


def _rows(cells: list[Cell], threads: bool) -> list[list[str]]:
    rows = []
    for place in chain(*ranking.rank(cells).values()):
        cell = place.cell
        seconds, low, high = ranking.estimate_of(cell)
        rows.append(
            [
                rank_text(place),
                _name(cell, threads),
                cell.solver,
                duration(seconds),
                f"{duration(low)} - {duration(high)}",
                duration(cell.first_call_seconds or 0),
                memory(cell.peak_device_bytes or cell.peak_bytes or 0),
                "" if cell.theta_error is None else f"{cell.theta_error:.0e}",
                ", ".join(cell.flags),
            ]
        )
    for cell in cells:
        if not ranking.is_ranked(cell):
            status = "not ranked" if cell.status == "ok" else cell.status
            rows.append(["-", _name(cell, threads), cell.solver, f"{status}: {cell.reason}"])
    return rows


def _name(cell: Cell, threads: bool) -> str:
    if cell.workers:
        return f"{implementation(cell)}, workers={cell.workers}"
    return implementation(cell) + (f", threads={cell.threads}" if threads else "")
