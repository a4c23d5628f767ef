"""What each column holds, by the evidence of all its cells.

The evidence is counts and extremes, so the order of the rows and their split into parts and
files cannot change it.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from linbench.errors import InputError
from linbench.model.tables.arrays import matches, pc, select, to_integers
from linbench.model.tables.dates import DATE
from linbench.model.tables.spelling import FALSE, TRUE, CellValues, is_currency, missing_values
from linbench.model.tables.table import Table, quoted

# With more units than this, cells such as "12 Main" are plainly text.
_MOST_UNITS = 20
# A spreadsheet's day numbers, and dates written as 20240131.
DAY_NUMBERS, COMPACT_DATES = (20_000, 70_000), (19_000_101, 20_991_231)


def _could_be_code(value: float) -> bool:
    """Whether people write this number for "no value": -1, -200, -9.99, 9999."""
    nines = re.fullmatch(r"-?(?:0\.9|9)[9.]+|-9", f"{value:.12g}")
    return bool(nines) or value == -1 or (-1e6 < value <= -99 and value.is_integer())


def _is_ordinary(value: float, table: Table) -> bool:
    named = any(math.isclose(value, code, rel_tol=1e-6) for code in missing_values(table.na))
    return math.isfinite(value) and not named and not _could_be_code(value)


@dataclass
class Profile:
    """One column's cells, counted by their kind, with the first of each kind for messages."""

    name: str
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    # Numbers by their currency, percent sign or unit. Those with none count under "", but for 0.
    units: Counter[str] = field(default_factory=Counter)
    # How long the cells of digits alone are, with 0 for any other number.
    lengths: set[int] = field(default_factory=set)
    # Extreme values that may be codes; the range of the other values; the sum under each mark.
    suspects: Counter[float] = field(default_factory=Counter)
    low: float = math.inf
    high: float = -math.inf
    sums: dict[str, float] = field(default_factory=lambda: dict.fromkeys(".,", 0.0))

    @property
    def unit(self) -> str:
        """The commonest unit. Beside a currency, a number may go without."""
        units = sorted(self.units, key=lambda unit: (-self.units[unit], unit))
        return next(iter([*filter(is_currency, units), *units]), "")

    @property
    def _worded(self) -> int:
        """How many numbers have a word after them that is not the column's unit."""
        if len(self.units) > _MOST_UNITS:
            return self.counts["number"]
        signs = {"", "%", *filter(is_currency, self.units)}
        worded = [count for unit, count in self.units.items() if unit not in signs]
        return sum(worded) - max(worded, default=0)

    @property
    def numbers(self) -> int:
        return self.counts["number"] + self.counts["formula"] - self._worded

    @property
    def words(self) -> int:
        return self.counts["word"] - self.counts["formula"] + self._worded

    @property
    def range(self) -> tuple[float, float]:
        return min([self.low, *self.suspects]), max([self.high, *self.suspects])

    def is_within(self, bounds: tuple[int, int]) -> bool:
        return bounds[0] <= self.range[0] <= self.range[1] <= bounds[1]

    @property
    def kind(self) -> str:
        if not self.numbers and self.counts["truth"] == self.words:
            return "truths" if self.words else "empty"
        if self.words > self.numbers:
            return "dates" if 2 * self.counts["date"] > self.words else "text"
        named_date = re.search(r"(?i)(?:\b|_)date$", self.name)
        if named_date and any(map(self.is_within, (DAY_NUMBERS, COMPACT_DATES))):
            return "dates"
        # Two digits are more likely a month or an hour.
        padded = self.counts["padded"] and len(self.lengths) == 1 and min(self.lengths) > 2
        return "codes" if padded else "numbers"

    @property
    def own_mark(self) -> str | None:
        """The decimal mark that the column's own numbers prove."""
        return "," if self.counts[","] > self.counts["."] else "." if self.counts["."] else None

    def stray(self, remedy: str) -> str:
        """What to say of the first cell that is no number."""
        if formula := self.examples.get("formula"):
            return (
                f"{formula} is a formula with no stored value; open the workbook in a spreadsheet "
                "program and save it, so that its formulas are worked out"
            )
        if start := self.examples.get("table"):
            return f"{start}; keep one table to a file or sheet, or pass over the first with --skip"
        odd = [cell for kind, cell in self.examples.items() if kind.startswith("unit ")]
        return f"{self.examples.get('word') or odd[-1]} is not a number. {remedy}"

    def code_notice(self) -> str | None:
        """A message if one value, often repeated and far from the others, looks like a code."""
        for code in sorted({*self.range} & self.suspects.keys()):
            others = [self.low, self.high, *(value for value in self.suspects if value != code)]
            others, count = [*filter(math.isfinite, others)], self.suspects[code]
            if len(set(others)) < 2 or count < max(2, self.counts["number"] / 1000):
                continue
            low, high = min(others), max(others)
            alone_below_zero = code < 0 <= low and (code != -1 or high > 4)
            if alone_below_zero or (abs(code) > 1 and max(low - code, code - high) > high - low):
                return (
                    f"column {quoted(self.name)} holds {code:.12g} in {count:,} of "
                    f"{self.counts['number']:,} rows, and otherwise {low:g} to {high:g}; "
                    f"if that means a missing value, pass --na {code:.12g}"
                )
        return None

    def add(self, table: Table, position: int) -> None:
        if position in table.text_columns:
            self._add_text(table, position, table.readings(position))
            return
        bounds = table.bounds(position) if table.bounds else None
        if bounds and all(_is_ordinary(end, table) for end in bounds):
            count, self.sums = table.rows, dict.fromkeys(".,", math.nan)
            self.low, self.high = min(self.low, bounds[0]), max(self.high, bounds[1])
            values = np.array([bounds[0] or bounds[1]])
        else:
            values = table.floats(position)
            count = self._add_values(table, position, dict.fromkeys(".,", values))
        if not count:
            return
        self.counts["number"] += count
        self.lengths.add(0)
        if (bare := abs(values) > 0).any():
            self.units[""] += count
            self._keep_example("unit ", table, position, bare)
        # Text is parsed as floats only where its first rows prove the point.
        if table.separator and table.column(position).type == pa.float64():
            self.counts["."] += count
            if "." not in self.examples:
                self._keep_example(".", table, position, np.floor(values) < values)
        elif table.separator:
            self.counts["hundreds"] += int((abs(values) >= 100).sum())

    def _keep_example(self, kind: str, table: Table, position: int, cells: np.ndarray) -> None:
        if kind not in self.examples:
            self.examples[kind] = table.describe(position, int(cells.argmax()))

    def _add_values(self, table: Table, position: int, by_mark: dict[str, np.ndarray]) -> int:
        """Returns how many numbers there are."""
        values, comma = by_mark["."], by_mark[","]
        with np.errstate(all="ignore"):
            total = float(values.sum())
            for mark, reading in by_mark.items():
                is_whole = reading is values and math.isfinite(total)
                self.sums[mark] += total if is_whole else float(np.nansum(reading))
        if not math.isfinite(total):
            values = np.where(np.isnan(values), comma, values)
            if (infinite := np.isinf(values)).any():
                self._keep_example("infinite", table, position, infinite)
            values = values[~np.isnan(values)]
        count = len(values)
        ends = {float(values.min()), float(values.max())} if count else set()
        for end in filter(_could_be_code, ends):
            self.suspects[end] += int((values == end).sum())
            values = values[values != end]
        self.low = float(values.min(initial=self.low))
        self.high = float(values.max(initial=self.high))
        return count

    def _add_text(self, table: Table, position: int, readings: CellValues) -> None:
        cells, is_number = table.text(position), readings.is_number
        point, comma = readings.by_mark["."], readings.by_mark[","]
        kinds = {"word": (words := ~(is_number | readings.missing))}
        if words.any():
            patterns = {"truth": f"{TRUE}|{FALSE}", "date": DATE}
            patterns |= {"formula": "^="} if table.has_formulas else {}
            kinds |= {kind: words & matches(cells, pattern) for kind, pattern in patterns.items()}
            if "word" not in self.examples:
                self._look_for_second_table(table, int(words.argmax()))
        if is_number.any():
            self.counts["number"] += self._add_values(table, position, readings.by_mark)
            self._add_units(table, position, readings)
            kinds |= {".": is_number & np.isnan(comma), ",": is_number & np.isnan(point)}
            kinds["hundreds"] = (point == comma) & (abs(point) >= 100)
            # 1.234 is the smaller with a decimal point, and 1,234 the larger.
            kinds |= {"unclear .": abs(point) < abs(comma), "unclear ,": abs(point) > abs(comma)}
            if 0 in self.lengths or not matches(cells, "^[0-9]+$")[is_number].all():
                self.lengths.add(0)
            else:
                self.lengths.update(
                    pc.unique(pc.binary_length(select(cells, is_number))).to_pylist()
                )
                kinds["padded"] = is_number & matches(cells, "^0")
        for kind, found in kinds.items():
            if count := int(found.sum()):
                self.counts[kind] += count
                self._keep_example(kind, table, position, found)

    def _look_for_second_table(self, table: Table, first_word: int) -> None:
        for row in range(first_word, min(first_word + 3, table.rows)):
            if table.is_header(row):
                self.examples["table"] = (
                    f"{table.source}: a second table starts at {table.locate(first_word)}"
                )
                return

    def _add_units(self, table: Table, position: int, readings: CellValues) -> None:
        values = np.fmax(*readings.by_mark.values())
        units, codes = [""], np.zeros(table.rows, np.int8)
        if readings.units is not None:
            units = readings.units.dictionary.to_pylist()
            codes = to_integers(readings.units.indices)
        finite = np.isfinite(values)
        for code in np.flatnonzero(np.bincount(codes[finite]))[: _MOST_UNITS + 2]:
            found = finite & (codes == code) & (bool(units[code]) | (values != 0))
            if found.any() and (units[code] in self.units or len(self.units) <= _MOST_UNITS):
                self.units[units[code]] += int(found.sum())
                self._keep_example(f"unit {units[code]}", table, position, found)


class Survey:
    """A profile of each column of the first table. Other tables' columns are matched by name."""

    def __init__(self, first: Table) -> None:
        self.first = first
        self.profiles = [Profile(name) for name in first.names]
        self.separators: set[str | None] = set()

    def is_quantity(self, position: int) -> bool:
        return self.profiles[position].kind == "numbers" and position not in self.first.index

    def position_in(self, table: Table, position: int) -> int | None:
        if table.labels is self.first.labels or table.names == self.first.names:
            return position
        try:
            return table.find(self.first.names[position])
        except InputError as absence:
            self.profiles[position].examples.setdefault("absent", str(absence))
            return None

    def add(self, table: Table) -> None:
        self.separators.add(table.separator)
        for position, profile in enumerate(self.profiles if table.rows else ()):
            if (there := self.position_in(table, position)) is not None:
                profile.add(table, there)
