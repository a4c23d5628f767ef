"""`linbench compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from linbench.bench.analysis.compare import EXIT_STATUSES, THRESHOLD
from linbench.cli.session_options import AsMarkdown, Build, Threshold, runs_sessions
from linbench.cli.terminal import notice


@runs_sessions
def command(
    settings: dict[str, Any],
    before: Annotated[
        str | None, typer.Argument(help="The earlier session, or FILE.py:FUNCTION.")
    ] = None,
    after: Annotated[str | None, typer.Argument(help="The later one.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="Time the working tree in turns with this commit."),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="OTHER", help="Time this environment in turns with that Python's."),
    ] = None,
    build: Build = None,
    threshold: Threshold = THRESHOLD,
    as_markdown: AsMarkdown = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the two sessions that are timed.")
    ] = None,
) -> None:
    """Say whether the code got slower or broke. Exits with 1 if so, and 3 if it cannot tell.

    By default only what is named is timed, at 1000x10 and 100000x10, on the idle cores.
    """
    from linbench.bench.api import compared
    from linbench.bench.report import changes
    from linbench.cli.render.changes import print_findings
    from linbench.cli.render.session import progress

    with progress() as show:
        found = compared(
            before, after, against, python, build, threshold, out, settings, notice, show
        ).record
    print_findings(changes.table(found), changes.summary(found), as_markdown)
    raise typer.Exit(EXIT_STATUSES[found.outcome])
