"""A check's findings as plain text or Markdown."""

from collections.abc import Iterator

from linbench.bench.check import summary
from linbench.bench.check.examiner import Findings
from linbench.bench.report import markdown
from linbench.bench.report.tables import TextTable
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable


def paragraphs(everyone: list[Findings], as_markdown: bool) -> Iterator[str]:
    words = markdown.text if as_markdown else printable
    if tables := summary.tables(everyone):
        for table in tables:
            yield markdown.table(table, numbers=True) if as_markdown else _plain(table)
        yield summary.legend(everyone)
    for findings in everyone:
        if standing := summary.standing(findings):
            yield words(standing)
        if faults := list(map(printable, summary.faults(findings, everyone))):
            yield markdown.bullets(faults) if as_markdown else "- " + "\n- ".join(faults)
    yield words(summary.conclusion(everyone))


def _plain(table: TextTable) -> str:
    # Marks hang to the right of the numbers, whose decimal points then line up.
    rows = [[table.header[0] + " ", *(f"{name}  " for name in table.header[1:])]]
    for label, *cells in table.rows:
        rows.append([label + " ", *(cell.ljust(len(cell.rstrip("p!~")) + 2) for cell in cells)])
    return "\n".join(aligned(rows, right=range(1, len(table.header)), gap=1))
