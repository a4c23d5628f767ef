"""The commands `run`, `compare` and `report` for a script or a notebook. See docs/python.md."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from linbench.bench.report.formatting import one_line
from linbench.bench.report.overlay import told_apart
from linbench.bench.results import SessionResult
from linbench.bench.sessions.record import Session, read_session
from linbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]
Stored = SessionResult | Location


def run(
    *,
    out: Location | None = None,
    resume: bool = False,
    config: Location | None = None,
    **settings: Any,
) -> SessionResult:
    """Verify and time implementations, each in processes of its own, as `linbench run` does.

    The settings are those of session.toml, such as `backends`, `contenders` and `sizes`. A
    contender may be a function or an estimator. The session is stored only if `out` is given.
    """
    from linbench.bench.run.session import Interrupted, run_session
    from linbench.bench.run.settings import with_config

    given = with_config(config, settings)
    if out is not None or resume:
        return SessionResult(*run_session(given, None if out is None else Path(out), resume, _note))
    with TemporaryDirectory(prefix="linbench-") as scratch:
        try:
            return SessionResult(run_session(given, Path(scratch, "session"), False, _note)[0])
        except Interrupted:
            raise KeyboardInterrupt from None  # there will be nothing to resume


def load(session_folder: Stored | Iterable[Stored], *more: Stored) -> "pd.DataFrame":
    """One row for each cell of one or more sessions. `attrs` tells of the machine and versions."""
    from linbench.bench.sessions.table import cells_table

    several = isinstance(session_folder, Iterable) and not isinstance(session_folder, str)
    first: Any = session_folder
    if not (sessions := _records([*(first if several else [first]), *more])):
        raise InputError("there is no session to load: the list is empty")
    return cells_table(sessions)


def _records(items: Iterable[Any]) -> list[Session]:
    def record(item: Any) -> Session:
        if isinstance(item, SessionResult):
            return replace(item.record)
        if not isinstance(item, str | os.PathLike):
            raise InputError(f"expected a session or its folder, not {type(item).__name__}")
        return read_session(item)

    return told_apart(list(map(record, items)))


def _note(message: str) -> None:
    print(one_line(message), file=sys.stderr)
