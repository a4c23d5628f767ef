"""`linbench history`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from linbench.bench.analysis.compare import EXIT_STATUSES, THRESHOLD
from linbench.cli.session_options import AsMarkdown, Build, Threshold, runs_sessions
from linbench.cli.terminal import notice


@runs_sessions
def command(
    settings: dict[str, Any],
    commits: Annotated[str, typer.Argument(metavar="FIRST..LAST", help="Both ends are timed.")],
    build: Build = None,
    threshold: Threshold = THRESHOLD,
    as_markdown: AsMarkdown = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default a folder in results/.")
    ] = None,
    _: Annotated[bool, typer.Option("--resume", hidden=True)] = False,  # it always does
    report: Annotated[bool, typer.Option(help="Write history.html.")] = True,
) -> None:
    """Name the commits that slowed or broke the code. Run it again to resume.

    By default only what is named is timed, at 1000x10 and 100000x10, on the idle cores.
    """
    from linbench.bench.gate.history import REPORT_NAME, time_commits
    from linbench.bench.report.history import summary, table
    from linbench.cli.render.changes import print_findings
    from linbench.system import replacing

    history, folder = time_commits(settings, commits, build, threshold, out, notice)
    print_findings(table(history), summary(history), as_markdown)
    if report:
        from linbench.bench.report.history_page import html

        with replacing(folder / REPORT_NAME) as file:
            file.write(html(history))
        notice(f"report: {folder / REPORT_NAME}")
    raise typer.Exit(EXIT_STATUSES[history.outcome])
