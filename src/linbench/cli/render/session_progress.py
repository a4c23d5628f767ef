"""A running session's progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from linbench.bench.run.runner import OnProgress
from linbench.bench.sessions.record import Cell
from linbench.cli.terminal import notice, printable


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
