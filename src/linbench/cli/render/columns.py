"""Plain aligned columns, which are never cut short or wrapped."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import starmap

from rich.cells import cell_len

from linbench.cli.terminal import printable


def aligned(rows: Iterable[Sequence[str]], right: Container[int] = (), gap: int = 2) -> list[str]:
    """A line for each row, with the columns whose indices are in `right` aligned to the right.

    A row's last text, if aligned to the left, may run on without widening its column.
    """
    table = [list(map(printable, row)) for row in rows]
    widths: dict[int, int] = defaultdict(int)
    for row in table:
        for column, text in enumerate(row):
            if column in right or column < len(row) - 1:
                widths[column] = max(widths[column], cell_len(text))

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - cell_len(text))
        return padding + text if column in right else text + padding

    return [(" " * gap).join(starmap(padded, enumerate(row))).rstrip() for row in table]
