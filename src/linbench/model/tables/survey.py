"""What each column holds, and which decimal mark it uses. Evidence adds up over a file's parts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import float_chunks, is_numeric, matches, select, to_text
from linbench.model.tables.spelling import Readings, is_missing
from linbench.model.tables.table import Table

TRUE, FALSE = "(?i)^true$", "(?i)^false$"
_HEAD = 100
# A spreadsheet's day number, or 20240131.
_is_date = re.compile(r"[2-6][0-9]{4}(?:\.[0-9]+)?|(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]").fullmatch


@dataclass
class Profile:
    """Counts of one column's cells. Examples are found on demand: locating a row takes a pass."""

    numbers: int = 0
    words: int = 0
    truths: int = 0
    # Numbers that only make sense with a decimal point, or only with a decimal comma.
    points: int = 0
    commas: int = 0
    # The first values, as text.
    head: list[str] = field(default_factory=list)
    named_date: bool = False
    # For a column of numbers like 1.234 or 1,234: their sign, and other hints at its role.
    unclear_sign: str | None = None
    dollars: bool = False
    bare_hundreds: bool = False
    first_word: Callable[[], str] | None = None
    first_unclear: Callable[[], str] | None = None

    @property
    def kind(self) -> str:
        if not self.numbers:
            return "empty" if not self.words else "truths" if self.truths == self.words else "text"
        if self.words > self.numbers:
            return "text"
        head = [cell for cell in self.head if not is_missing(cell)]
        if self.named_date and head and all(map(_is_date, head)):
            return "dates"
        # Two digits are more likely a month or an hour.
        padded = len({*map(len, head)}) == 1 and all(c.isdigit() and len(c) > 2 for c in head)
        return "codes" if padded and min(head).startswith("0") else "numbers"

    @property
    def own_mark(self) -> str | None:
        return "," if self.commas > self.points else "." if self.points else None

    def add(self, table: Table, position: int, rows: int) -> None:
        """Takes in the first `rows` cells of a column."""
        column = table.column(position)
        self.named_date = bool(re.search(r"(?i)(?:\b|_)date$", table.names[position]))
        if self.named_date or not is_numeric(column):
            self.head += to_text(column[: min(rows, _HEAD - len(self.head))]).to_pylist()
        if not is_numeric(column):
            self._add_text(table, position, rows)
        elif any(not np.isnan(chunk).all() for chunk in float_chunks(column[:rows])):
            self.numbers += rows - column[:rows].null_count
            if table.separator and _has_fraction(column[:_HEAD]):
                self.points += 1

    def _add_text(self, table: Table, position: int, rows: int) -> None:
        readings = table.readings(position)
        cells = readings.cells[:rows]
        point, comma = (readings.by_mark[mark][:rows] for mark in ".,")
        has_point, has_comma = ~np.isnan(point), ~np.isnan(comma)
        words = ~(has_point | has_comma | readings.missing[:rows])
        self.numbers += int((has_point | has_comma).sum())
        self.points += int((has_point & ~has_comma).sum())
        self.commas += int((has_comma & ~has_point).sum())
        if words.any():
            self.words += int(words.sum())
            self.truths += int(matches(select(cells, words), f"{TRUE}|{FALSE}").sum())
            self.first_word = self.first_word or partial(
                table.describe, position, int(words.argmax())
            )
        self.bare_hundreds |= bool(((point == comma) & (abs(point) >= 100)).any())
        if not self.unclear_sign and (unclear := has_point & has_comma & (point != comma)).any():
            self._note_unclear(table, position, readings, int(unclear.argmax()))

    def _note_unclear(self, table: Table, position: int, readings: Readings, row: int) -> None:
        cell = readings.cells[row].as_py()
        self.unclear_sign = "," if "," in cell else "."
        self.dollars = cell.lstrip("-(").startswith(("$", "£"))
        self.first_unclear = partial(table.describe, position, row)


def _has_fraction(column: pa.ChunkedArray) -> bool:
    return any((np.floor(chunk) < chunk).any() for chunk in float_chunks(column))


def marks_in_use(profiles: Sequence[Profile]) -> set[str]:
    return {p.own_mark for p in profiles if p.kind == "numbers" and p.own_mark}


def decimal_mark(profile: Profile, in_use: set[str], separator: str | None) -> str | None:
    """A column's decimal mark, by its own numbers or else by the file's. None if in doubt."""
    if profile.own_mark:
        return profile.own_mark
    if not profile.unclear_sign:
        return "," if in_use == {","} and separator != "," else "."
    if in_use == {","}:
        # Decimal commas in a comma-separated file show that it has been through two locales.
        return None if separator == "," and profile.unclear_sign == "." else ","
    if len(in_use) > 1:
        return None
    if in_use or (profile.dollars and separator != ";"):
        return "."
    # Alone, 1.234 is a decimal, unless semicolons or a neighbour such as 950 suggest otherwise.
    doubtful = profile.unclear_sign == "," or separator == ";" or profile.bare_hundreds
    return None if doubtful else "."


def ambiguity(profile: Profile) -> InputError:
    assert profile.first_unclear is not None
    sign = profile.unclear_sign
    return InputError(
        f"{profile.first_unclear()} is ambiguous. Pass --thousands '{sign}' if the '{sign}' "
        f"separates thousands, or --decimal '{sign}' if it is the decimal mark"
    )
