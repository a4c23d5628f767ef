"""Finds the header and the first data row among the first rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from linbench.errors import InputError
from linbench.model.tables.spelling import is_missing, is_number
from linbench.model.tables.table import Reading, folded

SAMPLE_ROWS = 400

_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\w\s]+|°.|\w{1,4}/\w{1,4}|in .+|\w{1,2}[²³]|(?i:"
    r"[kmcµnd]?(?:m[23]?|g|s|l|w|wh|v|pa|hz|j|mol)|h|k|deg ?[cf]?|min|sec|lbs?|ft|sq ?ft|mph|mpg"
    r"|(?:year|yr|month|week|day|hour|hr|minute|second|unit|dollar|euro|meter|metre|point)s?"
    r"|usd|eur|gbp|chf|k\$|percent|pct|ppm|count|pcs|bar|psi|rpm)"
)


class UnclearHeader(InputError):
    """A row could be the header or data."""

    def __init__(self, row: int) -> None:
        super().__init__(
            "could be column names or data; pass --header if it is names, --no-header if data"
        )
        self.row = row


@dataclass(frozen=True)
class Outline:
    """Positions in the sample."""

    header: int | None
    start: int
    width: int
    numeric: tuple[int, ...]


def filled_width(row: list[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def is_comment(row: list[str]) -> bool:
    """Starts with #, and not with a spreadsheet error such as #DIV/0!."""
    return row[0].startswith("#") and not re.fullmatch("#(?:N/?A|[A-Z/0]+[!?])", row[0])


def body_rows(rows: list[list[str]]) -> list[list[str]]:
    """Some rows that are surely data: of those that hold a number, a few of the later ones."""
    numbered = [row for row in rows if any(map(is_number, row)) and not row[0].startswith("# ")]
    later = numbered[len(numbered) // 2 :] if len(numbered) > 6 else numbered[-3:]
    return later[:: len(later) // 12 + 1]


def _numeric_columns(body: list[list[str]], width: int) -> tuple[int, ...]:
    def mostly_numbers(position: int) -> bool:
        cells = [row[position] for row in body if position < len(row)]
        numbers = sum(map(is_number, cells))
        return numbers > 0 and 2 * numbers >= sum(not is_missing(cell) for cell in cells)

    return tuple(filter(mostly_numbers, range(width)))


def _count(row: list[str], numeric: tuple[int, ...]) -> tuple[int, int]:
    """How many numbers and how many words a row has in the numeric columns."""
    cells = [row[position] for position in numeric if position < len(row)]
    numbers = sum(map(is_number, cells))
    return numbers, sum(not is_missing(cell) for cell in cells) - numbers


def find_layout(rows: list[list[str]], reading: Reading) -> Outline:
    """`rows` are trimmed cells, with no empty row."""
    header, expected = reading.options.header, reading.expected
    if na := {code.lower() for code in reading.options.na if not is_number(code)}:
        rows = [["NA" if cell.lower() in na else cell for cell in row] for row in rows]
    named = [at for at, row in enumerate(rows) if _holds(row, expected) and header is not False]
    try:
        layout = _guess_layout(rows, header)
    except UnclearHeader:
        if not named:
            raise
        layout = None
    if layout is None:
        first = next((at for at, row in enumerate(rows) if not row[0].startswith("# ")), 0)
        found = None if header is False or not rows else first
        layout = Outline(found, first + (found is not None), len(rows[first]) if rows else 0, ())
    if named and layout.header not in named and not is_comment(rows[named[0]]):
        return _under(rows, named[0], layout)
    return layout


def _holds(row: list[str], names: Sequence[str]) -> bool:
    if not names or is_number(row[-1]) != is_number(names[-1]):
        return False
    return {*map(folded, names)} <= {*map(folded, header_labels(row))}


def _under(rows: list[list[str]], header: int, data: Outline) -> Outline:
    """The layout with this header, and perhaps a row of units for the numeric columns."""
    below = rows[header + 1] if header + 1 < len(rows) else []
    has_units = _is_units(below) and _count(below, data.numeric)[1] > 0
    return Outline(header, header + 1 + has_units, data.width, data.numeric)


def _guess_layout(rows: list[list[str]], header: bool | None) -> Outline | None:
    """None if the rows hold no numeric column."""
    body = body_rows(rows)
    if not body:
        return None
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    if not (numeric := _numeric_columns(body, width)):
        return None
    counts = []
    for row in rows:
        numbers, words = _count(row, numeric)
        counts.append((numbers, words))
        if not words and 2 * numbers > len(numeric) and not row[0].startswith("# "):
            break
    else:
        counts = counts[: rows.index(body[0]) + 1]
    start = len(counts) - 1
    while start and not is_comment(above := rows[start - 1]):
        numbers, words = counts[start - 1]
        if not numbers and (words or len(above) != width):
            break
        start -= 1
    data = Outline(None, start, width, numeric)
    found = None if header is False else _find_header(rows, counts, data, header)
    return data if found is None else _under(rows, found, data)


def _find_header(
    rows: list[list[str]], counts: list[tuple[int, int]], data: Outline, forced: bool | None
) -> int | None:
    """`counts` runs from the first row to the first one that is plainly data."""
    # The first column's name is often left out, above an index.
    named = [position for position in data.numeric if position] or [0]

    def covers(at: int) -> bool:
        row = rows[at]
        return len(row) > named[-1] and 2 * sum(bool(row[p]) for p in named) > len(named)

    wordy = [at for at, (numbers, words) in enumerate(counts) if words and not numbers]
    full = [at for at in wordy if covers(at)]
    uncommented = [at for at in full if not is_comment(rows[at])]
    full = uncommented or [at for at in full if len(rows[at]) == data.width]
    if full:
        last = full[-1]
        if last - 1 in full and (
            counts[last][1] < counts[last - 1][1] or _is_no_header(rows[last:], named)
        ):
            return last - 1
        return last
    for at in range(max(data.start - 1, 0), len(counts)):
        if counts[at][0] and covers(at) and (at >= data.start or len(rows[at]) == data.width):
            if forced or _has_numbers_as_names(rows, at, data.numeric, counts[at][1]):
                return at
            break
    # Too few names for the data: taken as the header, so that the mismatch is reported.
    short = [at for at in wordy if sum(map(bool, rows[at])) > 1 and not is_comment(rows[at])]
    return short[-1] if short else 0 if forced else None


def _is_no_header(rows: list[list[str]], named: list[int]) -> bool:
    """Whether the first row, though free of numbers, holds units or is a spoiled row of data."""
    first = rows[0]
    repeats = len({first[position] for position in named}) == 1 < len(named)
    shared = [sum(a == b != "" for a, b in zip(first, row, strict=False)) for row in rows[1:]]
    # A row that shares every name is the header again, in files joined end to end.
    return repeats or _is_units(first) or any(0 < n < sum(map(bool, first)) for n in shared)


def _is_units(row: list[str]) -> bool:
    cells = [cell.removeprefix("# ") for cell in row if not is_missing(cell)]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    return 2 * units > len(cells) and not any(map(is_number, cells))


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch("(?:19|20)[0-9]{2}", cell))


def _has_numbers_as_names(
    rows: list[list[str]], at: int, numeric: tuple[int, ...], words: int
) -> bool:
    """Whether a first row that holds numbers is a header, such as of years or pandas' 0, 1, 2."""
    row = rows[at]
    positions = [p for p in numeric if p < len(row) and is_number(row[p])]
    names = [row[p] for p in positions]
    below = [other[p] for other in rows[at + 1 : at + 21] for p in positions if p < len(other)]
    if is_comment(row):
        first = header_labels(row)[0]
        return len(names) == len(row) - 1 > 1 and not is_number(first)
    if below and (words or len(names) > 1):
        rising = all(first < second for first, second in pairwise(names))
        if rising and all(map(_is_year, names)) and 2 * sum(map(_is_year, below)) < len(below):
            return True
        if names == [str(count) for count in range(len(names))]:
            if not any(cell.lstrip("-").isdigit() for cell in below) or not row[0]:
                return True
            if len(names) > 3:
                raise UnclearHeader(at)
    if words:
        raise UnclearHeader(at)
    return False


def header_labels(row: list[str]) -> list[str]:
    """A header's names, without a leading comment sign or line breaks."""
    labels = [" ".join(cell.split()) for cell in row]
    labels[0] = re.sub(r"^#+ ?(?! ?of )", "", labels[0]).strip('"')
    return labels


def index_columns(labels: list[str], body: list[list[str]]) -> frozenset[int]:
    """An unnamed first column under a header, and what pandas renames it to on reading."""
    if not any(labels):
        return frozenset()
    first = min((next(p for p, cell in enumerate(row) if cell) for row in body), default=0)
    return frozenset(
        position
        for position, label in enumerate(labels)
        if (position == first and not label) or re.fullmatch(r"Unnamed: 0(\.\d+)?", label)
    )


def wrapped_lines(body: list[list[str]], names: int, aligned: bool) -> int | None:
    """Over how many lines each row runs, if the lines' widths show that it is several."""
    widths = [filled_width(row) for row in body if any(map(is_number, row)) and not is_comment(row)]
    for lines in range(2, min(len(widths) // 2, 5) + 1):
        if widths[lines:] == widths[:-lines]:
            uneven = len(set(widths)) > 1 and (aligned or not names)
            cut_short = max(map(len, body)) < names == sum(widths[:lines])
            if uneven or cut_short:
                return lines
    return None
