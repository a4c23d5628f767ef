"""Settles from the top of a text file how it is split, and where its table starts."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import islice

from linbench.errors import InputError
from linbench.model.tables.layout import (
    SAMPLE_ROWS,
    Outline,
    UnclearHeader,
    body_rows,
    filled_width,
    find_layout,
    header_labels,
    index_columns,
    is_comment,
    wrapped_lines,
)
from linbench.model.tables.limits import MAX_COLUMNS, check_width
from linbench.model.tables.records import ALIGNED, GAPS, RULE, SPACES
from linbench.model.tables.spelling import PLAIN, SURE_POINT, is_missing, is_number, without_unit
from linbench.model.tables.table import Reading, folded

HEAD_BYTES = 4_000_000
_SAMPLE_CHARACTERS = 200_000
_SEPARATORS = ("\t", ";", "|", ",", SPACES, GAPS)
_TOKEN = {
    SPACES: re.compile(r'"(?:[^"]++|"")*+"|[^ \t\r\n]+'),
    GAPS: re.compile(r"[^ \t\r\n]+(?: [^ \t\r\n]+)*"),
}
_is_rule = re.compile(rf"(?:{RULE})\s*").fullmatch
# The layout shows in a cell's first characters, and patterns are slow on very long ones.
_CELL_CHARACTERS = 1000
_LINKING_WORD = re.compile(
    r"\w,? +(?:of|the|by|and|for|from|with|is|are|was|were|(?:in|on|at)(?= +\w\w\w\w)) +\w"
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    labels: tuple[str, ...]
    index: frozenset[int]
    # How many lines come before the data.
    skip: int
    # How many of those are not the header.
    preamble: int
    # The Arrow types of columns in which the spelling of further numbers can tell nothing new.
    types: dict[int, str]
    # Whether the first lines can go to the CSV parser as they are.
    tidy: bool


@dataclass(frozen=True)
class _Split:
    """The sample under one separator."""

    separator: str
    rows: list[list[str]]
    # Each row's first line, and the line after its last, counted from zero.
    spans: list[tuple[int, int]]


def _sample(data: bytes, skip: int) -> list[str]:
    """The first lines, with those to skip blanked out."""
    head = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline=None)
    lines, size = ["\n" for _ in islice(head, skip)], 0
    for count, line in enumerate(islice(head, SAMPLE_ROWS)):
        if size > (_SAMPLE_CHARACTERS if count >= 12 else HEAD_BYTES // 4) and count > 2:
            break
        lines.append(line)
        size += len(line)
    return lines


def _is_prose(line: str, separator: str) -> bool:
    """Whether a line reads as a sentence or a title, so that its words are no column names."""
    text, commented = line.strip().lstrip("#").strip(), line.startswith("#")
    if separator not in ALIGNED:
        if not commented or f"{separator} " not in text:
            return False
    elif commented and separator == SPACES and _LINKING_WORD.search(text):
        return True
    elif re.search(r'\t|[^ .:!?]  |"', text):
        return False
    words = text.split()
    if len(words) <= max(3 * sum(map(is_number, words)), 1):
        return False
    capitalised = commented and re.fullmatch("[A-Z][a-z]+(?:,? [a-z]{2,})+", text)
    ends_sentence = text.endswith((".", ":", "!")) and (commented or not text.istitle())
    return bool(_LINKING_WORD.search(text) or capitalised or ends_sentence)


def _split(lines: list[str], separator: str) -> _Split:
    rows, ends = [], []
    if separator in ALIGNED:
        for end, line in enumerate(lines, 1):
            # The comment sign joins the first cell, so that the names stay above their columns.
            sign = re.match(r"#+[ \t]+", line)
            cells = _TOKEN[separator].findall(line[sign.end() if sign else 0 :])
            rows.append([cell.strip('"') for cell in cells[: MAX_COLUMNS + 1]])
            if sign and cells:
                rows[-1][0] = "# " + rows[-1][0]
            ends.append(end)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row[: MAX_COLUMNS + 1]])
                ends.append(reader.line_num)
        except csv.Error:
            pass  # An enormous cell ends the sample; the rows before it are enough to go by.
    spans = list(zip([0, *ends], ends, strict=False))
    firsts = [lines[start][:_CELL_CHARACTERS] for start, _ in spans]
    kept = [at for at, row in enumerate(rows) if any(row) and not _is_rule(firsts[at])]
    if any(any(map(is_number, rows[at])) for at in kept[-20:]):
        kept = _without_prose(kept, firsts, separator)
    rows = [[cell[:_CELL_CHARACTERS] for cell in rows[at]] for at in kept]
    return _Split(separator, rows, [spans[at] for at in kept])


def _without_prose(kept: list[int], lines: list[str], separator: str) -> list[int]:
    """Looks above the first numbers. Aligned names in a comment count only after the prose."""
    plain: list[int] = []
    for count, at in enumerate(kept):
        if _is_prose(lines[at], separator):
            if separator in ALIGNED:
                plain = [other for other in plain if not lines[other].startswith("#")]
        elif lines[at].startswith("#") or not any(map(is_number, lines[at].split())):
            plain.append(at)
        else:
            return plain + kept[count:]
    return plain


def _score(split: _Split, reading: Reading) -> tuple[float, bool]:
    """The right separator leaves the digits in whole numbers, under as many names as columns."""
    split = replace(split, rows=[[*map(without_unit, row)] for row in split.rows])
    try:
        layout = find_layout(split.rows, reading)
    except UnclearHeader:
        layout = Outline(None, 0, 0, ())
    names = [] if layout.header is None else header_labels(split.rows[layout.header])
    as_expected = {*map(folded, reading.expected)} <= {*map(folded, names)}
    if not (body := body_rows(split.rows)):
        return (2 if reading.expected and as_expected else 0), False
    cells = [cell for row in body for cell in row]
    digits = len(re.findall("[0-9]", "".join(cells))) or 1
    share = len(re.findall("[0-9]", "".join(filter(is_number, cells)))) / digits
    width = max(map(filled_width, body))
    if names and layout.numeric:
        named = filled_width(names) == width or len(names) == layout.width
        # Any title fits a single column, so that proves nothing about the separator.
        heads_one = layout.header == 0 and "," not in names[0] and not is_comment(split.rows[0])
        share += named and (width > 1 or heads_one)
    # Stray numbers in a file that this separator does not split.
    lines_with_numbers = sum(any(map(is_number, row)) for row in split.rows[-20:])
    share *= 1 if 2 * lines_with_numbers >= len(split.rows[-20:]) else 0.25
    return share + (2 if as_expected else 0), width > 1


def _best_split(lines: list[str], reading: Reading) -> _Split:
    text = "".join(lines)
    present = [separator for separator in _SEPARATORS if separator in text]
    absent = [separator for separator in ",;" if separator not in text][:1]
    # Under a model's one name, a cell may hold spaces: a date and its time, or New York.
    margin = (line for line in lines if not line.startswith(" "))
    if len(reading.expected) == 1 and folded(reading.expected[0]) in map(folded, margin):
        present = [separator for separator in present if separator not in ALIGNED]
    best, best_score = None, (0.0, False)
    for separator in present + absent:
        split = _split(lines, separator)
        if (score := _score(split, reading)) > best_score:
            best, best_score = split, score
        if best_score == (4, True):
            break
    first = next((line for line in lines if line.strip()), "")
    return best or _split(lines, max(",;\t|", key=first.count))


def _take_declared_separator(lines: list[str]) -> str | None:
    """Reads and blanks out Excel's `sep=` line, or the preamble of a NIST reference file."""
    first = next((at for at, line in enumerate(lines) if line.strip()), None)
    pattern = r'(?i)"?sep=([\t -~])"?[,;\t ]*\n?'
    if first is not None and (declared := re.fullmatch(pattern, lines[first])):
        lines[first] = "\n"
        return declared[1]
    for at in reversed(range(len(lines) - 1)):
        if lines[at].startswith("Data:"):
            names, cells = lines[at].split()[1:], lines[at + 1].split()
            if len(names) == len(cells) > 1 and all(map(is_number, cells)):
                lines[: at + 1] = ["\n"] * at + [lines[at].removeprefix("Data:")]
                return SPACES
    return None


def _column_types(rows: list[list[str]]) -> dict[int, str]:
    """Floats where the decimal point is proven; integers where the cells are not codes."""
    types = {}
    for position in range(max(map(len, rows), default=0)):
        cells = [r[position] for r in rows if position < len(r) and not is_missing(r[position])]
        text = "\n".join([*cells, ""])
        if not cells or not re.fullmatch(f"(?:(?>{PLAIN})\n)*+", text):
            continue
        if re.search(f"(?m)^(?=.*[.]){SURE_POINT}$", text):
            types[position] = "float64"
        elif re.fullmatch("(?:-?(?:0|[1-9][0-9]{0,14})\n)*+", text):
            lengths = {*map(len, cells)}
            if len(lengths) > 1 or max(lengths) < 3:
                types[position] = "int64"
    return types


def _labels(split: _Split, layout: Outline, lines: list[str]) -> list[str]:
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


def find_dialect(data: bytes, source: str, reading: Reading) -> Dialect:
    """`data` is UTF-8: the file, or its first lines."""
    options = reading.options
    lines = _sample(data, options.skip)
    declared = _take_declared_separator(lines)
    separator = options.separator or declared
    split = _split(lines, separator) if separator else _best_split(lines, reading)
    if not split.rows:
        raise InputError(
            f"{source} is empty" + (" after the lines to skip" if options.skip else "")
        )
    try:
        layout = find_layout(split.rows, reading)
    except UnclearHeader as error:
        raise InputError(f"{source}: line {split.spans[error.row][0] + 1} {error}") from None
    labels = _labels(split, layout, lines)
    check_width(len(labels), source)
    body, aligned = split.rows[layout.start :], split.separator in ALIGNED
    if wrapped := wrapped_lines(body, filled_width(labels), aligned):
        raise InputError(
            f"{source}, line {split.spans[layout.start][0] + 1}: each row seems wrapped over "
            f"{wrapped} lines; join them, or give the header one name for each column"
        )
    if layout.header is None:
        skip = preamble = split.spans[layout.start][0]
    else:
        first, end = split.spans[layout.header]
        skip = split.spans[layout.start - 1][1]
        preamble = skip - (end - first)
    spaced_quotes = re.search(f'(?m)(?:^|{re.escape(split.separator)}) +"', "".join(lines[skip:]))
    return Dialect(
        split.separator,
        tuple(labels),
        index_columns(labels, body),
        skip,
        preamble,
        _column_types([row for row in body if not is_comment(row)]),
        tidy=not spaced_quotes,
    )
