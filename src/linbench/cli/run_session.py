"""The steps of `linbench run`, from its options to its exit status."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from linbench.bench.run import runner, settings
from linbench.bench.run.plan import make_plan
from linbench.bench.sessions import folder as folders
from linbench.bench.sessions import machine
from linbench.bench.sessions.record import Cell, Session
from linbench.cli.render.session import print_session
from linbench.cli.terminal import notice, printable

INTERRUPTED = 130


def run_session(
    given: dict[str, Any], config: Path | None, out: Path | None, resume: bool, report: bool
) -> int:
    if config:
        given = settings.read_toml(config) | given
    if resume:
        out = out or folders.latest_unfinished()
        given = folders.stored_settings(out, given) | given
    elif out:
        folders.require_unused(out)
    plan = make_plan(settings.resolve(given))
    for message in plan.notices:
        notice(message)
    here = machine.measure(plan.settings.device)
    out = out or folders.create_new()
    with folders.locked(out):
        session = (folders.resume if resume else folders.begin)(plan, here, out)
        advice = f"what was measured is kept; to finish: linbench run --resume --out {_quoted(out)}"
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with _progress() as progress:
                runner.Runner(plan, session, out, progress).run()
        except KeyboardInterrupt:
            notice(f"interrupted; {advice}")
            return INTERRUPTED
        except OSError as error:
            raise OSError(f"{error}; {advice}") from None
    return _conclude(session, out, report)


def _quoted(folder: Path) -> str:
    return shlex.quote(str(folder))


def _conclude(session: Session, out: Path, report: bool) -> int:
    print_session(session)
    notice(f"session: {out}")
    if report:
        try:
            from linbench.bench.report import write_report

            write_report([out], out / folders.REPORT_NAME)
            notice(f"report: {out / folders.REPORT_NAME}")
        except ImportError as error:
            notice(f"no report: {error}; with that installed, run: linbench report {_quoted(out)}")
    return int(any(cell.is_fault for cell in session.cells))


@contextmanager
def _progress() -> Iterator[runner.Progress]:
    """A bar on a terminal, and a line for each size in a log."""
    columns = TextColumn("{task.description}", markup=False)
    bar = Progress(
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        columns,
        console=Console(stderr=True),
        auto_refresh=False,  # a drawing thread would compete with the calls being timed
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    task, logged = bar.add_task(""), set()

    def show(index: int, done: int, total: int, cell: Cell) -> None:
        place = f"pass {index + 1}: {cell.dataset} {cell.rows:,}x{cell.features:,}"
        text = printable(f"{place}, {cell.backend} {cell.solver}")
        bar.update(task, completed=done, total=total, description=text, refresh=True)
        if bar.disable and place not in logged:
            logged.add(place)
            notice(place)

    with bar:
        yield show
