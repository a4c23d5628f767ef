"""Plain aligned columns, which are never cut short or wrapped."""

from collections import defaultdict

from rich.cells import cell_len

from linbench.cli.terminal import printable


def aligned(rows: list[list[str]]) -> list[str]:
    """A line for each row. A row's last text may run on without widening its column."""
    rows = [list(map(printable, row)) for row in rows]
    widths: dict[int, int] = defaultdict(int)
    for row in rows:
        for column, text in enumerate(row[:-1]):
            widths[column] = max(widths[column], cell_len(text))
    return [
        "  ".join(text + " " * (widths[i] - cell_len(text)) for i, text in enumerate(row)).rstrip()
        for row in rows
    ]
