"""What a report calls a cell's size, mode, entrant and rank."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from linbench.backends.traits import Traits
from linbench.bench.analysis.ranking import Place
from linbench.bench.report.formatting import SAME, count
from linbench.bench.sessions.record import OWN, Cell, Mode

MODES: dict[Mode, str] = {"converge": "whole fit", "epochs": "fixed epochs"}
Role = Literal[
    "ordinary backend", "hand-tuned backend", "cluster", "ready-made solver", "contender"
]
_MARKS = {"alone": "", "same": "=", "unsure": "?"}
_MEANINGS = {"=": SAME, "?": "could not tell apart"}


class Size(NamedTuple):
    """A dataset, in order of its number of elements."""

    elements: int
    rows: int
    features: int
    dataset: str

    def __str__(self) -> str:
        shape = f"{self.rows:,}×{self.features:,}"
        return shape if self.dataset == "synthetic" else f"{self.dataset} ({shape})"


def size_of(cell: Cell) -> Size:
    return Size(cell.rows * cell.features, cell.rows, cell.features, cell.dataset)


def implementation(cell: Cell) -> str:
    return cell.backend if cell.device == "cpu" else f"{cell.backend} on {cell.device}"


def role(cell: Cell) -> Role:
    if cell.traits.clustered:  # its workers run the hand-tuned kernels
        return "cluster"
    if cell.kind == "backend":
        return "hand-tuned backend" if cell.traits.tunes else "ordinary backend"
    return "ready-made solver" if cell.kind == "peer" else "contender"


def written(cell: Cell) -> str:
    """How a cell's entrant is written, in a few words."""
    if cell.kind == "contender":
        return "your own function"
    if cell.kind == "peer":
        return "a call to its library's own solver"
    # A backend that this installation lacks has only the default traits.
    return "not stated" if cell.traits == Traits() else cell.traits.written


def rank_text(place: Place) -> str:
    return f"{place.rank}{_MARKS[place.sharing]}"


def rank_legend(ranks: Iterable[str]) -> list[str]:
    """What each mark that occurs in these ranks means."""
    used = {rank[-1:] for rank in ranks}
    return [f"1{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in used]


def parallelism(cell: Cell) -> dict[str, int]:
    return {"worker": cell.workers or 0, "thread": cell.threads}


class Names:
    """Names for cells that mention a solver or a thread count only where it tells them apart.

    Brief names take an implementation's highest count for granted. `tuning` adds "hand-tuned".
    """

    def __init__(self, cells: Iterable[Cell], brief: bool = False, tuning: bool = False) -> None:
        self._brief, self._tuning = brief, tuning
        self._solvers: set[str] = set()
        self._counts: dict[tuple[str, str], set[int]] = defaultdict(set)
        for cell in cells:
            self._solvers.add(cell.solver)
            for unit, number in parallelism(cell).items():
                self._counts[implementation(cell), unit].add(number)

    def __call__(self, cell: Cell) -> str:
        tuned = "hand-tuned " if self._tuning and cell.traits.tunes else ""
        details = self.details(cell)
        return tuned + implementation(cell) + (f" ({details})" if details else "")

    def details(self, cell: Cell) -> str:
        solver = [cell.solver] if len(self._solvers) > 1 and cell.solver != OWN else []
        return ", ".join([*solver, *self.counts(cell)])

    def counts(self, cell: Cell) -> Iterator[str]:
        for unit, number in parallelism(cell).items():
            seen = self._counts[implementation(cell), unit]
            if len(seen) > 1 and not (self._brief and number == max(seen)):
                yield count(number, unit)
