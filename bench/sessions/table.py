"""Sessions as a pandas table."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from linbench.bench.analysis.ranking import rank
from linbench.bench.sessions.record import Cell, Session


def cells_table(sessions: Sequence[Session]) -> pd.DataFrame:
    names = [item.name for item in fields(Cell) if item.name != "processes"]
    rows = []
    for session in sessions:
        ranks = {p.cell.key: p.rank for found in rank(session.cells).values() for p in found}
        for cell in session.cells:
            derived = len(cell.processes), cell.samples, ranks.get(cell.key), session.name
            rows.append([*(getattr(cell, name) for name in names), *derived])
    table = frame(rows, [*names, "processes", "samples", "rank", "session"])
    optional = [one.name for one in fields(Cell) if one.default is None]
    table = table.astype(dict.fromkeys([*optional, "rank"], "float64"))
    about = {session.name: _about(session) for session in sessions}
    table.attrs = _about(sessions[0]) if len(sessions) == 1 else {"sessions": about}
    return table


def frame(rows: list[list[Any]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame([list(map(_storable, row)) for row in rows], columns=columns)


def _about(session: Session) -> dict[str, Any]:
    return {
        "machine": asdict(session.machine),
        "versions": session.versions,
        "commit": session.commit,
        "contenders": {name: asdict(one) for name, one in session.contenders.items()},
        "pending": len(session.pending),
    }


def _storable(value: Any) -> Any:
    """pandas takes no text that is not UTF-8, as a file's name may be."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
