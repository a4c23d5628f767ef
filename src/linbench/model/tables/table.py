"""A table as its file holds it: named columns whose meaning is not yet settled."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from linbench.errors import InputError
from linbench.model.tables.arrays import from_numpy, is_numeric, to_floats, to_text
from linbench.model.tables.spelling import (
    CellValues,
    is_missing,
    is_number,
    missing_values,
    read_numbers,
)

_SEVERAL_CODES = re.compile(r"-?[0-9.]+,[ -].*")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. None means: find it out from the file."""

    decimal: str | None = None
    thousands: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    # More ways to write a missing value, such as "-999".
    na: Sequence[str] = ()
    # Lines, or rows of a sheet, to pass over before looking for the table.
    skip: int = 0
    day_first: bool | None = None

    def __post_init__(self) -> None:
        codes = [self.na] if isinstance(self.na, str) else self.na
        object.__setattr__(self, "na", tuple(dict.fromkeys(str(code).strip() for code in codes)))
        for code in filter(_SEVERAL_CODES.fullmatch, self.na):
            raise InputError(f"--na takes one code, not {code!r}; repeat it for each")
        if not 0 <= self.skip < 10**9:
            raise InputError(f"--skip must be a number of lines, not {self.skip}")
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


@dataclass(frozen=True)
class Reading:
    """The user's options, and what the caller knows or needs."""

    options: ReadOptions
    # Names that the header should hold: a model's, or those of an earlier file.
    expected: Sequence[str] = ()
    # Keep each cell as it is spelled, and every line that could be a row.
    verbatim: bool = False
    # The most bytes of numbers in a part, if the file need not fit in memory.
    part_bytes: int | None = None


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:20])) + (", ..." if len(names) > 20 else "")


def folded(name: str) -> str:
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
    # The columns held as text. The others are held as numbers.
    text_columns: Set[int]
    na: Sequence[str]
    # Columns that only number the rows.
    index: frozenset[int] = frozenset()
    separator: str | None = None
    # The numbers that a sheet or Parquet file holds in its text columns; NaN in other cells.
    stored: dict[int, np.ndarray] = field(default_factory=dict)
    # A numeric column's lowest and highest value, where the file says so.
    bounds: Callable[[int], tuple[float, float] | None] | None = None
    # Whether a cell that starts with = is a formula with no stored value.
    has_formulas: bool = False
    # How many lines are not rows, for each reason.
    skipped: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()
    # What keeping the table would cost.
    nbytes: int = 0
    # Reads these rows again. Small, and safe to pickle.
    reload: Callable[[], "Table"] = field(init=False)
    _readings: dict[int, CellValues] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> list[str]:
        return [label or f"col{position}" for position, label in enumerate(self.labels)]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(folded(name), []).append(position)
        return positions

    def find(self, name: str) -> int:
        """A column's position. Letter case counts only where it tells two columns apart."""
        alike = self._positions.get(folded(name), [])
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

    def take(self, kept: np.ndarray) -> "Table":
        """The rows at which the mask is true."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(
            self,
            rows=len(rows),
            column=lambda position: self.column(position).filter(from_numpy(kept)),
            locate=lambda row: self.locate(int(rows[row])),
            stored={position: values[rows] for position, values in self.stored.items()},
            bounds=None,
        )

    def text(self, position: int) -> pa.Array:
        return to_text(self.column(position))

    def floats(self, position: int, out: np.ndarray | None = None) -> np.ndarray:
        """A column that is held as numbers, with NaN where missing."""
        values = to_floats(column := self.column(position), out)
        if codes := missing_values(self.na):
            kind = np.float32 if column.type == pa.float32() else np.float64
            values[np.isin(values, np.array(codes, kind))] = np.nan
        return values

    def readings(self, position: int) -> CellValues:
        if is_numeric(self.column(position).type):
            values = self.floats(position)
            return CellValues(np.isnan(values), dict.fromkeys(".,", values))
        if position not in self._readings:
            readings = self._readings[position] = read_numbers(self.text(position), self.na)
            if (stored := self.stored.get(position)) is not None:
                for values in readings.by_mark.values():
                    np.copyto(values, stored, where=~(np.isnan(stored) | readings.missing))
        return self._readings[position]

    def is_header(self, row: int) -> bool:
        """Whether a row repeats the names, or has words above the numbers in several columns."""
        positions = range(min(len(self.names), 20))
        cells = [self.cell(position, row) for position in positions]
        if cells == list(self.labels[:20]):
            return True
        if row + 1 == self.rows or any(map(is_number, cells)):
            return False
        names = {cells[at] for at in positions if is_number(self.cell(at, row + 1))}
        return sum(not is_missing(name) for name in names) > 1

    def cell(self, position: int, row: int) -> str:
        value = self.column(position)[row].as_py()
        return "" if value is None else str(value).strip()

    def describe(self, position: int, row: int) -> str:
        """The start of a message about one cell."""
        return (
            f"{self.source}, {self.locate(row)}: {quoted(self.cell(position, row))} "
            f"in column {quoted(self.names[position])}"
        )


# Each call goes through all the rows again.
Tables = Callable[[], Iterable[Table]]
