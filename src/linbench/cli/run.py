"""`linbench run`: verify and time implementations."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from linbench.cli.session_options import runs_sessions
from linbench.cli.terminal import notice


@runs_sessions
def command(
    settings: dict[str, Any],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default a new folder in results/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the session in --out, or the latest one.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    tables: Annotated[bool, typer.Option("--tables", help="Print every ranking in full.")] = False,
) -> None:
    """Verify and time implementations of linear regression."""
    from linbench.bench.report.exports import export
    from linbench.bench.run.session import run_session
    from linbench.bench.sessions.folder import REPORT_NAME
    from linbench.cli.render.session import print_session, progress

    with progress() as show:
        session, folder = run_session(settings, out, resume, notice, show)
    print_session(session, tables)
    notice(f"session: {folder}")
    try:
        if report:
            export([session], folder / REPORT_NAME)
            notice(f"report: {folder / REPORT_NAME}")
    except ImportError as error:
        remedy = f"linbench report {shlex.quote(str(folder))}"
        notice(f"no report: {error}; with that installed, run: {remedy}")
    raise typer.Exit(0 if session.ok else 1)
