"""What `compare` and `history` found: a table, and then sentences."""

from linbench.bench.report import markdown
from linbench.bench.report.tables import TextTable
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable


def print_findings(table: TextTable, sentences: list[str], as_markdown: bool) -> None:
    if as_markdown:
        print(markdown.table(table), markdown.bullets(sentences), sep="\n\n")
    else:
        print(*aligned([table.header, *table.rows]), "", *map(printable, sentences), sep="\n")
