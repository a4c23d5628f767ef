"""Numbers and names as a report writes them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from linbench.bench.sessions.record import Cell

MODES = {"converge": "whole fit", "epochs": "fixed epochs"}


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
        details = [cell.solver] if len(self._solvers) > 1 and cell.solver != "own" else []
        details += self.counts(cell)
        return implementation(cell) + (f" ({', '.join(details)})" if details else "")

    def counts(self, cell: Cell) -> Iterator[str]:
        for unit, number in parallelism(cell).items():
            seen = self._counts[implementation(cell), unit]
            if len(seen) > 1 and not (self._brief and number == max(seen)):
                yield count(number, unit)


def rounded(value: float, figures: int = 3) -> str:
    """`value` to so many significant figures, with thousands marked and no exponent."""
    value = float(f"{value:.{figures}g}")
    return f"{value:,.0f}" if value >= 10 ** (figures - 1) else f"{value:g}"


def duration(seconds: float) -> str:
    unit, scale = next(
        ((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= 0.9995 * s),
        ("ns", 1e-9),
    )
    return f"{rounded(seconds / scale)} {unit}"


def memory(size: float) -> str:
    unit, scale = next(((u, s) for u, s in (("GB", 1e9), ("MB", 1e6)) if size >= s), ("kB", 1e3))
    return f"{rounded(size / scale)} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 1.1 else f"{rounded(ratio, 2)}×"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], most: int = 6) -> str:
    """The items as in a sentence, without repeats, and cut short after `most`."""
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(texts: Sequence[str]) -> str:
    """From the first value to the last."""
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))


def digits(cell: Cell) -> float:
    """The digits that theta shares with the reference, to a tenth, up to float64's 16."""
    error = 1.0 if cell.theta_error is None else min(1.0, max(cell.theta_error, 1e-16))
    return math.floor(-10 * math.log10(error) + 1e-9) / 10


def one_line(text: str) -> str:
    """`text` with a space for each line break or other control character."""
    return "".join(c if c.isprintable() else " " for c in text)
