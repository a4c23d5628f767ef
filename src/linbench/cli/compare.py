"""`linbench compare`."""

from pathlib import Path
from typing import Annotated

import typer

from linbench.bench.analysis.compare import THRESHOLD, compare
from linbench.bench.report import changes, markdown
from linbench.bench.report.overlay import read_sessions
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable


def command(
    before: Annotated[Path, typer.Argument(help="The earlier session.")],
    after: Annotated[Path, typer.Argument(help="The later session.")],
    threshold: Annotated[
        float, typer.Option(metavar="RATIO", help="The smallest slowdown that fails.")
    ] = THRESHOLD,
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown for a pull request.")
    ] = False,
) -> None:
    """Compare two sessions. Exits with 1 if a cell got slower, broke or vanished."""
    earlier, later = read_sessions([before, after])
    comparison = compare(earlier, later, threshold)
    table, sentences = changes.table(comparison), comparison.warnings + changes.summary(comparison)
    if as_markdown:
        print(markdown.table(table), markdown.bullets(sentences), sep="\n\n")
    else:
        print(*aligned([table.header, *table.rows]), "", *map(printable, sentences), sep="\n")
    raise typer.Exit(1 if comparison.failures else 0)
