"""A table as its file holds it: named columns whose meaning is not yet settled."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import to_text
from linbench.model.tables.spelling import Readings, read_numbers

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. None means: find it out from the file."""

    decimal: str | None = None
    thousands: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands not in (None, ".", ",", " ", "'"):
            raise InputError(
                f"--thousands must be '.', ',', a space or an apostrophe, not {self.thousands!r}"
            )
        if self.decimal and self.decimal == self.thousands:
            raise InputError("--decimal and --thousands must differ")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise InputError(
                    f"--separator must be one character, 'tab' or 'space', not {separator!r}"
                )
            object.__setattr__(self, "separator", separator)

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the options settle it."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:20])) + (", ..." if len(names) > 20 else "")


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@dataclass
class Table:
    """A whole file, or a run of its rows."""

    source: str
    # The header's cells: "" where a column has no name.
    labels: Sequence[str]
    rows: int
    column: Callable[[int], pa.ChunkedArray]
    # Where a row is in the file, such as "line 7".
    locate: Callable[[int], str]
    # Columns that only number the rows.
    index: frozenset[int] = frozenset()
    separator: str | None = None
    starts_file: bool = True
    ends_file: bool = True
    notes: tuple[str, ...] = ()
    _readings: dict[int, Readings] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> list[str]:
        return [label or f"col{position}" for position, label in enumerate(self.labels)]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(_folded(name), []).append(position)
        return positions

    def find(self, name: str) -> int:
        """A column's position. Letter case counts only where it tells two columns apart."""
        alike = self._positions.get(_folded(name), [])
        found = [position for position in alike if self.names[position] == name] or alike
        if not found:
            raise InputError(
                f"{self.source} has no column {quoted(name)}; its columns are {listed(self.names)}"
            )
        if len(found) > 1:
            raise InputError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quoted(name)}; rename one"
            )
        return found[0]

    def readings(self, position: int) -> Readings:
        if position not in self._readings:
            self._readings[position] = read_numbers(to_text(self.column(position)))
        return self._readings[position]

    def cell(self, position: int, row: int) -> str:
        value = self.column(position)[row].as_py()
        return "" if value is None else str(value).strip()

    def describe(self, position: int, row: int) -> str:
        """The start of a message about one cell."""
        return (
            f"{self.source}, {self.locate(row)}: {quoted(self.cell(position, row))} "
            f"in column {quoted(self.names[position])}"
        )
