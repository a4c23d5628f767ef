"""The commands `run` and `compare` for a script or a notebook. See docs/python.md."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from linbench.bench.analysis import compare as comparing
from linbench.bench.report.formatting import one_line
from linbench.bench.report.overlay import told_apart
from linbench.bench.results import ComparisonResult, SessionResult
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


def compare(
    before: Any = None,
    after: Any = None,
    *,
    against: str | None = None,
    python: Location | None = None,
    build: str | None = None,
    threshold: float = comparing.THRESHOLD,
    out: Location | None = None,
    config: Location | None = None,
    **settings: Any,
) -> ComparisonResult:
    """Whether the code got slower or broke, as `linbench compare` says.

    `before` and `after` are two sessions or their folders, or two contenders to time in turns.
    Without them, what `settings` names is timed in turns with itself at the revision `against`,
    or in the interpreter `python`.
    """
    from linbench.bench.run.settings import with_config

    given = with_config(config, settings)
    return compared(before, after, against, python, build, threshold, out, given, _note)


def compared(
    before: Any,
    after: Any,
    against: str | None,
    python: Location | None,
    build: str | None,
    threshold: float,
    out: Location | None,
    given: dict[str, Any],
    *listeners: Any,
) -> ComparisonResult:
    """`listeners` are those of `time_both`."""
    from linbench.bench.gate.comparing import Baseline, time_both
    from linbench.bench.gate.turns import NAMES

    named = [side for side in (before, after) if side is not None]
    if len(named) != (2 if against is None and python is None else 0):
        raise InputError("compare takes BEFORE and AFTER, or else --against or --python")
    stored = [side for side in named if _is_stored(side)]
    if len(stored) == 1:
        _records(stored)
        raise InputError("BEFORE and AFTER are two sessions or two contenders, not one of each")
    if stored:
        if given or build or out:
            unused = next(iter(given), "build" if build else "out")
            raise InputError(f"these sessions are already timed, so {unused} cannot be set")
        sessions, folders = _records(stored), list(map(_folder, stored))
    else:
        if named and "contenders" in given:
            raise InputError("BEFORE and AFTER must be one contender each, with no others")
        given = given | ({"contenders": [after]} if named else {})
        baseline = Baseline(against, build, python, before)
        sessions = time_both(given, baseline, threshold, Path(out) if out else None, *listeners)
        folders = [Path(out, name) if out else None for name in NAMES]
    earlier, later = map(SessionResult, sessions, folders)
    return ComparisonResult(
        comparing.compare(earlier.record, later.record, threshold), earlier, later
    )


def _is_stored(side: Any) -> bool:
    if isinstance(side, str):
        return ":" not in side or os.path.exists(side) or side.rpartition(":")[2][:1].isdigit()
    return isinstance(side, SessionResult | os.PathLike)


def _folder(session: Stored) -> Path | None:
    return session.folder if isinstance(session, SessionResult) else Path(session)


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
