"""The cells of one or more sessions, split into views of one solver and dtype each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from linbench.backends.solvers.catalog import DIRECT
from linbench.bench.analysis.ranking import Estimate, estimate_of, grouped, is_ranked
from linbench.bench.report.contests import precedence
from linbench.bench.report.labels import Size, implementation, parallelism, size_of
from linbench.bench.sessions.record import OWN, Cell, Session, method_of, read_session


def read_sessions(folders: Iterable[Path]) -> list[Session]:
    """The sessions, numbered where their folders share a name."""
    sessions = [read_session(folder) for folder in folders]
    uses = Counter(session.name for session in sessions)
    for number, session in enumerate(sessions, 1):
        if uses[session.name] > 1:
            session.name = f"{session.name} ({number})"
    return sessions


class Entry(NamedTuple):
    cell: Cell
    session: Session
    origin: str  # the session's name in an overlay, and otherwise empty

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [implementation(self.cell), self.origin]))

    @property
    def size(self) -> Size:
        return size_of(self.cell)

    @property
    def timing(self) -> Estimate:
        """The time of a whole fit, or of one epoch, so that sizes and sessions compare."""
        epochs = self.cell.epochs if self.cell.mode == "epochs" else 1
        return Estimate(*(seconds / (epochs or 1) for seconds in estimate_of(self.cell)))


def entries_of(sessions: list[Session]) -> list[Entry]:
    return [
        Entry(cell, session, session.name if len(sessions) > 1 else "")
        for session in sessions
        for cell in session.cells
    ]


class View(NamedTuple):
    """One solver in one dtype. Peers and contenders appear beside the solver most like theirs."""

    solver: str
    dtype: str
    entries: list[Entry]

    @property
    def title(self) -> str:
        return self.dtype if self.solver == OWN else f"{self.solver}, {self.dtype}"

    @property
    def widest(self) -> list[Entry]:
        """Each implementation's cells on the most threads and workers that it was given."""
        most = {
            name: max(map(_parallelism, found))
            for name, found in grouped(self.entries, lambda entry: entry.name).items()
        }
        return [entry for entry in self.entries if _parallelism(entry) == most[entry.name]]

    def timed(self, mode: str) -> list[Entry]:
        return [e for e in self.widest if is_ranked(e.cell) and e.cell.mode == mode]


def _parallelism(entry: Entry) -> tuple[int, ...]:
    return tuple(parallelism(entry.cell).values())


def views(sessions: list[Session]) -> list[View]:
    ran = (entry for entry in entries_of(sessions) if entry.cell.status != "skipped")
    found = []
    for dtype, entries in grouped(ran, lambda entry: entry.cell.dtype).items():
        by_solver = grouped(entries, lambda entry: entry.cell.solver)
        if hosts := [one for one in by_solver if one != OWN and not method_of(one).loose_tol]:
            host = min(hosts, key=lambda one: (one != DIRECT.name, precedence(one, dtype)))
            by_solver[host] += by_solver.pop(OWN, [])
        found += [View(solver, dtype, members) for solver, members in by_solver.items()]
    found.sort(key=lambda view: precedence(view.solver, view.dtype))
    # The report opens where the contenders and peers are.
    opening = (view for view in found if any(e.cell.solver == OWN for e in view.entries))
    first = next(opening, None)
    return sorted(found, key=lambda view: view is not first)
