"""What `linbench.run` and `linbench.compare` return."""

import os
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from linbench.bench.report.exports import export
from linbench.bench.report.formatting import one_line
from linbench.bench.report.verdict import verdict
from linbench.bench.sessions.record import Session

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
        return _FRAME.format(escape(html([self.record]).decode()))
