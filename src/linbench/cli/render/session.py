"""A session as tables in the terminal."""

from collections import defaultdict
from itertools import chain

from linbench.bench.analysis import ranking
from linbench.bench.report.formatting import duration, implementation, memory, size_of
from linbench.bench.report.verdict import verdict
from linbench.bench.run.workloads import fixed_epochs
from linbench.bench.sessions.record import FLAGS, Cell, Session
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable

_ONE_THREAD = ("python", "dask")
_HEADINGS = ["rank", "backend", "solver", "time", "95% interval", "first call", "memory", "error"]


def print_session(session: Session) -> None:
    tables = defaultdict(list)
    for cell in session.cells:
        tables[_title(cell)].append(cell)
    threads = len({cell.threads for cell in session.cells if cell.backend not in _ONE_THREAD}) > 1
    for title, cells in tables.items():
        print(printable(title))
        print(*(f"  {line}" for line in aligned([_HEADINGS, *_rows(cells, threads)])), "", sep="\n")
    flags = sorted({flag for cell in session.cells for flag in cell.flags} - {"impossible"})
    legend = [f"{flag}: {FLAGS[flag]}." for flag in flags if flag in FLAGS]
    for line in [*legend, *[""] * bool(legend), *verdict(session)]:
        print(printable(line))


def _title(cell: Cell) -> str:
    work = "a whole fit" + " to sgd's looser tolerance" * (cell.solver == "sgd")
    if cell.mode == "epochs":
        work = f"{fixed_epochs(cell.solver)} epochs of {cell.solver}, with the data in place"
    return f"{size_of(cell)}, {cell.dtype}: {work}"


def _rows(cells: list[Cell], threads: bool) -> list[list[str]]:
    rows = []
    for rank, cell, tied in chain(*ranking.rank(cells).values()):
        seconds, low, high = ranking.estimate_of(cell)
        rows.append(
            [
                f"{rank}{'=' * tied}",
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
    return implementation(cell) + f", threads={cell.threads}" * threads
