"""A session in the terminal: its progress, and then its tables."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from linbench.bench.analysis import ranking
from linbench.bench.oracle.textbook import STATEMENTS
from linbench.bench.report.formatting import duration, memory
from linbench.bench.report.labels import implementation, size_of
from linbench.bench.report.tables import unranked
from linbench.bench.report.verdict import verdict
from linbench.bench.run.runner import OnProgress
from linbench.bench.sessions.record import FLAGS, Cell, Session
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import notice, printable

_HEADINGS = ["rank", "backend", "solver", "time", "95% interval", "first call", "memory", "error"]


@contextmanager
def progress() -> Iterator[OnProgress]:
    """A bar on a terminal, and a line for each size in a log."""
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
    task, logged = bar.add_task(""), set()

    def show(index: int, done: int, total: int, cell: Cell) -> None:
        place = f"pass {index + 1}: {cell.dataset} {cell.rows:,}x{cell.features:,}"
        text = printable(f"{place}, {cell.backend} {cell.solver}")
        bar.start()  # only now, after the notices on the data
        bar.update(task, completed=done, total=total, description=text, refresh=True)
        if bar.disable and place not in logged:
            logged.add(place)
            notice(place)

    try:
        yield show
    finally:
        bar.stop()


def print_session(session: Session, tables: bool = False) -> None:
    if tables:
        _print_tables(session)
    else:
        for name, status, reason, _ in unranked([session]).rows:
            print(printable(f"{name}, {status}: {reason}"))
    print(*map(printable, verdict(session)), sep="\n")


def _print_tables(session: Session) -> None:
    threads = len({cell.threads for cell in session.cells if cell.traits.threaded}) > 1
    for title, cells in ranking.grouped(session.cells, _title).items():
        print(printable(title))
        print(*(f"  {line}" for line in aligned([_HEADINGS, *_rows(cells, threads)])), "", sep="\n")
    shown = {flag for cell in filter(ranking.is_ranked, session.cells) for flag in cell.flags}
    if legend := [f"{flag}: {meaning}." for flag, meaning in FLAGS.items() if flag in shown]:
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
    for rank, cell, sharing in chain(*ranking.rank(cells).values()):
        seconds, low, high = ranking.estimate_of(cell)
        rows.append(
            [
                str(rank) if sharing == "alone" else f"{rank}=",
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
