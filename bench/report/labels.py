"""What a report calls a cell's size, mode and entrant."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from linbench.bench.report.formatting import count
from linbench.bench.sessions.record import OWN, Cell, Mode

MODES: dict[Mode, str] = {"converge": "whole fit", "epochs": "fixed epochs"}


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


def parallelism(cell: Cell) -> dict[str, int]:
    return {"worker": cell.workers or 0, "thread": cell.threads}


class Names:
    """Names for cells that mention a solver or a thread count only where it tells them apart.

    Brief names take an implementation's highest count for granted.
    """

    def __init__(self, cells: Iterable[Cell], brief: bool = False) -> None:
        self._brief = brief
        self._solvers: set[str] = set()
        self._counts: dict[tuple[str, str], set[int]] = defaultdict(set)
        for cell in cells:
            self._solvers.add(cell.solver)
            for unit, number in parallelism(cell).items():
                self._counts[implementation(cell), unit].add(number)

    def __call__(self, cell: Cell) -> str:
        details = [cell.solver] if len(self._solvers) > 1 and cell.solver != OWN else []
        details += self.counts(cell)
        return implementation(cell) + (f" ({', '.join(details)})" if details else "")

    def counts(self, cell: Cell) -> Iterator[str]:
        for unit, number in parallelism(cell).items():
            seen = self._counts[implementation(cell), unit]
            if len(seen) > 1 and not (self._brief and number == max(seen)):
                yield count(number, unit)
