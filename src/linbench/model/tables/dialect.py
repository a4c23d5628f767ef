"""Settles from the top of a text file how it is split, and where its table starts."""

import csv
import io
import re
from dataclasses import dataclass

from linbench.backends.errors import InputError
from linbench.model.tables.layout import (
    SAMPLE_ROWS,
    Layout,
    UnclearHeader,
    body_rows,
    filled_width,
    find_layout,
    first_filled,
    header_labels,
    index_columns,
)
from linbench.model.tables.limits import check_width
from linbench.model.tables.records import ALIGNED, GAPS, RULE, SPACES
from linbench.model.tables.spelling import CODE, PLAIN, is_missing, is_number
from linbench.model.tables.table import ReadOptions

HEAD_BYTES = 4_000_000
_SAMPLE_CHARACTERS = 200_000
_SEPARATORS = ("\t", ";", "|", ",", SPACES, GAPS)
_TOKEN = {
    SPACES: re.compile(r'"(?:[^"]|"")*"|[^ \t\r\n]+'),
    GAPS: re.compile(r"[^ \t\r\n]+(?: [^ \t\r\n]+)*"),
}
_is_rule = re.compile(rf"(?:{RULE})\s*").fullmatch


@dataclass(frozen=True)
class Dialect:
    separator: str
    labels: tuple[str, ...]
    index: frozenset[int]
    # How many lines come before the data.
    skip: int
    # Columns whose first cells are numbers that can be parsed without looking at their spelling.
    plain: frozenset[int]
    # Whether the first lines can go to the CSV parser as they are.
    tidy: bool


@dataclass(frozen=True)
class _Split:
    """The sample under one separator."""

    separator: str
    rows: list[list[str]]
    # Each row's first line, and the line after its last, counted from zero.
    spans: list[tuple[int, int]]


def _sample(data: bytes) -> list[str]:
    lines: list[str] = []
    size = 0
    head = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline=None)
    while len(lines) < SAMPLE_ROWS and (size < _SAMPLE_CHARACTERS or len(lines) < 12):
        if not (line := head.readline(HEAD_BYTES)):
            break
        lines.append(line)
        size += len(line)
    return lines


def _split(lines: list[str], separator: str) -> _Split:
    rows, ends = [], []
    if separator in ALIGNED:
        for end, line in enumerate(lines, 1):
            # The comment sign joins the first cell, so that the names stay above their columns.
            sign = re.match(r"#+[ \t]+", line)
            cells = _TOKEN[separator].findall(line[sign.end() if sign else 0 :])
            rows.append([cell.strip('"') for cell in cells])
            if sign and cells:
                rows[-1][0] = "# " + rows[-1][0]
            ends.append(end)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row])
                ends.append(reader.line_num)
        except csv.Error:
            pass  # An enormous cell ends the sample; the rows before it are enough to go by.
    spans = list(zip([0, *ends], ends, strict=False))
    kept = [at for at, row in enumerate(rows) if any(row) and not _is_rule(lines[spans[at][0]])]
    return _Split(separator, [rows[at] for at in kept], [spans[at] for at in kept])


def _score(split: _Split, header: bool | None) -> tuple[float, bool]:
    """The right separator leaves the digits in whole numbers, under as many names as columns."""
    body = body_rows(split.rows)
    if not body:
        return 0, False
    cells = [cell for row in body for cell in row]
    digits = len(re.findall("[0-9]", "".join(cells))) or 1
    share = len(re.findall("[0-9]", "".join(filter(is_number, cells)))) / digits
    width = max(map(filled_width, body))
    try:
        layout = find_layout(split.rows, header)
    except UnclearHeader:
        layout = None
    if layout and layout.header is not None:
        names = split.rows[layout.header]
        named = filled_width(names) == width or len(names) == layout.width
        # Any title fits a single column, so that proves nothing about the separator.
        share += named and (width > 1 or (layout.header == 0 and "," not in names[0]))
    # Stray numbers in a file that this separator does not split.
    lines_with_numbers = sum(any(map(is_number, row)) for row in split.rows[-20:])
    return share * (1 if 2 * lines_with_numbers >= len(split.rows[-20:]) else 0.25), width > 1


def _best_split(lines: list[str], header: bool | None) -> _Split:
    text = "".join(lines)
    present = [separator for separator in _SEPARATORS if separator in text]
    absent = [separator for separator in ",;" if separator not in text][:1]
    best, best_score = None, (0.0, False)
    for separator in present + absent:
        split = _split(lines, separator)
        if (score := _score(split, header)) > best_score:
            best, best_score = split, score
        if best_score == (2, True):
            break
    first = next((line for line in lines if line.strip()), "")
    return best or _split(lines, max(",;\t|", key=first.count))


def _take_declared_separator(lines: list[str]) -> str | None:
    """Reads and blanks out Excel's `sep=` line, or the preamble of a NIST reference file."""
    if lines and (declared := re.fullmatch(r'"?sep=([\t -~])"?[,;\t ]*\n?', lines[0], re.I)):
        lines[0] = "\n"
        return declared[1]
    for at in reversed(range(len(lines) - 1)):
        if lines[at].startswith("Data:"):
            names, cells = lines[at].split()[1:], lines[at + 1].split()
            if len(names) == len(cells) > 1 and all(map(is_number, cells)):
                lines[: at + 1] = ["\n"] * at + [lines[at].removeprefix("Data:")]
                return SPACES
    return None


def _plain_columns(rows: list[list[str]], separator: str, mark: str | None) -> frozenset[int]:
    if mark == "," or any("," in cell and is_number(cell) for row in rows for cell in row):
        return frozenset()
    plain = set()
    for position in range(max(map(len, rows), default=0)):
        cells = [r[position] for r in rows if position < len(r) and not is_missing(r[position])]
        text = "\n".join([*cells, ""])
        if not cells or not re.fullmatch(f"(?:(?!(?:{CODE}|[0-9]{{16,}})\n)(?>{PLAIN})\n)*", text):
            continue
        could_be_grouped = re.fullmatch(r"(?:[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})\n)*", text)
        mixed = "." in text and any("." not in cell for cell in cells)
        if not (could_be_grouped and (separator == ";" or mixed)):
            plain.add(position)
    return frozenset(plain)


def _labels(split: _Split, layout: Layout, lines: list[str]) -> list[str]:
    if layout.header is None:
        return [""] * layout.width
    labels = header_labels(split.rows[layout.header])
    body = split.rows[layout.start :]
    if body and len(labels) + 1 == layout.width == max(map(filled_width, body)):
        # R, and pandas when it prints, give the row names no cell in the header.
        quoted_first = all(lines[start].startswith('"') for start, _ in split.spans[layout.start :])
        if split.separator in ALIGNED or (quoted_first and not lines[-1].rstrip().endswith('"')):
            return ["", *labels]
    return labels


def find_dialect(data: bytes, source: str, options: ReadOptions) -> Dialect:
    """`data` is UTF-8: the file, or its first lines."""
    lines = _sample(data)
    declared = _take_declared_separator(lines)
    separator = options.separator or declared
    split = _split(lines, separator) if separator else _best_split(lines, options.header)
    if not split.rows:
        raise InputError(f"{source} is empty")
    try:
        layout = find_layout(split.rows, options.header)
    except UnclearHeader as error:
        raise InputError(f"{source}: line {split.spans[error.row][0] + 1} {error}") from None
    if layout is None:
        named = options.header is not False
        layout = Layout(0 if named else None, int(named), len(split.rows[0]), ())
    labels = _labels(split, layout, lines)
    check_width(len(labels), source)
    body = split.rows[layout.start :]
    skip = split.spans[0][0] if layout.start == 0 else split.spans[layout.start - 1][1]
    spaced_quotes = re.search(f'(?m)(?:^|{re.escape(split.separator)}) +"', "".join(lines[skip:]))
    return Dialect(
        split.separator,
        tuple(labels),
        index_columns(labels, first_filled(body)),
        skip,
        _plain_columns(body, split.separator, options.mark),
        tidy=not spaced_quotes,
    )
