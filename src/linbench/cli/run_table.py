"""A session as tables in the terminal."""

from collections import defaultdict

from linbench.bench import ranking
from linbench.bench.report.verdict import verdict
from linbench.bench.report.words import duration, implementation, memory
from linbench.bench.session import FLAGS, Cell, Session
from linbench.cli.columns import aligned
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
    for line in [*(f"{flag}: {FLAGS[flag]}." for flag in flags), *verdict(session)]:
        print(printable(line))


def _title(cell: Cell) -> str:
    work = (
        f"{cell.solver}, fixed epochs, data in place" if cell.mode == "epochs" else "to convergence"
    )
    if cell.mode == "converge" and cell.solver == "sgd":
        work += " at sgd's looser tolerance"
    return f"{cell.dataset} {cell.rows:,} x {cell.features:,}, {cell.dtype}: {work}"


def _rows(cells: list[Cell], threads: bool) -> list[list[str]]:
    rows = []
    for rank, cell, tied in ranking.places(cells):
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
                f"{cell.theta_error:.0e}",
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
