"""What `linbench.run` and `linbench.compare` return."""

import os
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from linbench.bench.analysis.compare import EXIT_STATUSES, Comparison
from linbench.bench.report import changes, markdown
from linbench.bench.report.exports import export
from linbench.bench.report.formatting import one_line
from linbench.bench.report.verdict import verdict
from linbench.bench.sessions.record import CellKey, Session

if TYPE_CHECKING:
    import pandas as pd

_FRAME = (
    '<iframe title="linbench report" sandbox="allow-scripts" srcdoc="{}" '
    'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
)


@dataclass(frozen=True, repr=False, eq=False)
class SessionResult:
    """A session. It prints as its verdict, and a notebook shows it as its report."""

    record: Session
    folder: Path | None = None  # where it is stored, if it is

    @property
    def ok(self) -> bool:
        """Whether `linbench run` would have exited with 0."""
        return self.record.ok

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each cell, as from `linbench.load`."""
        from linbench.bench.sessions.table import cells_table

        return cells_table([self.record])

    @cached_property
    def verdict(self) -> str:
        return "\n".join(map(one_line, verdict(self.record)))

    def report(self, path: str | os.PathLike[str] = "report.html", **selection: str) -> Path:
        """Write a .html, .md, .csv, .json, .svg or .png file.

        `solver`, `dtype` and `section` choose what a picture shows.
        """
        from linbench.bench.run.settings import require_known

        require_known("option", list(selection), ["solver", "dtype", "section"])
        export([self.record], Path(path), **selection)
        return Path(path)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        from linbench.bench.report.page import html

        # In a frame, the page's styles and scripts cannot meet the notebook's.
        # Without a base, its links to its own sections would lead to the notebook's address.
        page = html([self.record]).decode().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return _FRAME.format(escape(page))


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResult:
    """A comparison. It is true only if it passed, and a notebook shows it as a table."""

    record: Comparison
    before: SessionResult
    after: SessionResult

    @property
    def outcome(self) -> str:
        """One of "passed", "failed" and "unsure"."""
        return self.record.outcome

    @property
    def ok(self) -> bool:
        """Whether `linbench compare` would have exited with 0."""
        return not EXIT_STATUSES[self.outcome]

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each cell."""
        from linbench.bench.sessions.table import frame

        numbers = ["before", "after", "ratio", "ratio_low", "ratio_high"]
        rows = [
            [*cell.key, *(seconds or [None] * 2), *(ratio or [None] * 3), outcome, detail]
            for cell, outcome, detail, ratio, seconds in self.record.changes
        ]
        table = frame(rows, [*CellKey._fields, *numbers, "result", "detail"])
        return table.astype(dict.fromkeys(numbers, "float64"))

    @property
    def verdict(self) -> str:
        return "\n".join(map(one_line, changes.summary(self.record)))

    @property
    def markdown(self) -> str:
        table, sentences = changes.table(self.record), changes.summary(self.record)
        return f"{markdown.table(table)}\n\n{markdown.bullets(sentences)}"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.verdict

    def _repr_markdown_(self) -> str:
        return self.markdown
