"""The cells of one or more sessions, split into views of one solver and dtype each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from linbench.backends.solvers.catalog import DIRECT
from linbench.bench.analysis.ranking import Estimate, grouped, is_ranked
from linbench.bench.report.contests import precedence
from linbench.bench.report.formatting import timing
from linbench.bench.report.labels import Size, implementation, size_of
from linbench.bench.sessions.record import OWN, Cell, Session, method_of, read_session

FASTEST = "fastest solvers"  # the view of the verdict, in which each enters with its best
_LONGEST_TAG = 10


def read_sessions(folders: Iterable[Path]) -> list[Session]:
    return told_apart([read_session(folder) for folder in folders])


def told_apart(sessions: list[Session]) -> list[Session]:
    """The sessions, numbered where their folders share a name."""
    uses = Counter(session.name for session in sessions)
    for number, session in enumerate(sessions, 1):
        if uses[session.name] > 1:
            session.name = f"{session.name} ({number})"
    return sessions


def tags(sessions: list[Session]) -> list[str]:
    """What charts call the sessions of an overlay: their names if short, and otherwise letters."""
    if len(sessions) == 1:
        return [""]
    names = [session.name for session in sessions]
    if max(map(len, names), default=0) <= _LONGEST_TAG:
        return names
    return [chr(ord("A") + at % 26) + str(at // 26 or "") for at in range(len(names))]


def key(sessions: list[Session]) -> list[str]:
    """Which session each letter stands for."""
    tagged = zip(tags(sessions), sessions, strict=True)
    return [f"{tag}: {session.name}" for tag, session in tagged if tag not in ("", session.name)]


class Entry(NamedTuple):
    cell: Cell
    session: Session
    origin: str  # the session's tag in an overlay, and otherwise empty

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [implementation(self.cell), self.origin]))

    @property
    def size(self) -> Size:
        return size_of(self.cell)

    @property
    def timing(self) -> Estimate:
        return timing(self.cell)


def entries_of(sessions: list[Session]) -> list[Entry]:
    return [
        Entry(cell, session, tag)
        for session, tag in zip(sessions, tags(sessions), strict=True)
        for cell in session.cells
    ]


class View(NamedTuple):
    """One solver in one dtype. Contenders are in each, and peers beside the most like theirs."""

    solver: str
    dtype: str
    entries: list[Entry]

    @property
    def title(self) -> str:
        return self.dtype if self.solver == OWN else f"{self.solver}, {self.dtype}"

    def only(self, size: Size) -> str:
        """What a chart of this size's dataset alone adds to its note."""
        datasets = len({entry.cell.dataset for entry in self.entries})
        return f" Only {size.dataset} is shown, of {datasets} datasets." * (datasets > 1)

    def timed(self, mode: str) -> list[Entry]:
        """Each implementation's best cell at each size, which is the one the verdict speaks of."""
        ranked = [e for e in self.entries if is_ranked(e.cell) and e.cell.mode == mode]
        peers = Counter((e.origin, e.size, e.cell.accuracy) for e in ranked)
        return [
            min(own, key=lambda e: (-peers[e.origin, e.size, e.cell.accuracy], e.timing))
            for own in grouped(ranked, lambda entry: (entry.name, entry.size)).values()
        ]


def views(sessions: list[Session]) -> list[View]:
    """The first is the one that the verdict is about."""
    ran = (entry for entry in entries_of(sessions) if entry.cell.status != "skipped")
    by_dtype = grouped(ran, lambda entry: entry.cell.dtype)
    dtypes = sorted(by_dtype, key=lambda dtype: precedence(OWN, dtype))
    return [view for dtype in dtypes for view in _views_of(dtype, by_dtype[dtype])]


def _views_of(dtype: str, entries: list[Entry]) -> list[View]:
    by_solver = grouped(entries, lambda entry: entry.cell.solver)
    solvers = sorted(by_solver, key=lambda solver: precedence(solver, dtype))
    hosts = [one for one in solvers if one != OWN and not method_of(one).loose_tol]
    own = by_solver.pop(OWN, []) if hosts else []
    for host in hosts:
        likest = host == (DIRECT.name if DIRECT.name in hosts else hosts[0])
        by_solver[host] += [entry for entry in own if likest or entry.cell.kind == "contender"]
    found = [View(solver, dtype, by_solver[solver]) for solver in solvers if solver in by_solver]
    if len(hosts) < 2:
        return sorted(found, key=lambda view: bool(method_of(view.solver).loose_tol))
    fits = [e for e in entries if e.cell.mode == "converge" and not e.cell.method.loose_tol]
    epochs = ([e for e in by_solver[one] if e.cell.mode == "epochs"] for one in hosts)
    return [View(FASTEST, dtype, fits + next(filter(None, epochs), [])), *found] if fits else found
