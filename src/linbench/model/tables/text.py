"""Parses the rows of a delimited or space-aligned text file."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv

from linbench.errors import InputError
from linbench.model.tables.arrays import (
    TEXT,
    from_numpy,
    matches,
    pc,
    select,
    text_scalar,
    to_floats,
    to_integers,
    to_text,
)
from linbench.model.tables.dialect import Dialect
from linbench.model.tables.limits import check_size
from linbench.model.tables.records import ALIGNED, GAPS, data_rows, escaped, split_records
from linbench.model.tables.spelling import MISSING
from linbench.model.tables.table import Reading, Table

_NULLS = sorted(
    {spell(mark) for mark in MISSING for spell in (str, str.upper, str.title)} - {"\\n"}
)
_MOST_ATTEMPTS = 4


def to_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return (decoded.unicode_markup or "").encode()


def parse_rows(
    data: bytes,
    source: str,
    dialect: Dialect,
    reading: Reading,
    lines_before: int,
    ends_file: bool,
    threads: bool,
) -> tuple[Table, int]:
    """The table in some whole records of UTF-8, and how many lines they take."""
    width, verbatim = len(dialect.labels), reading.verbatim
    types = {} if verbatim else dict(dialect.types)
    # Arrow would read 0x10 as the integer 16. The search for one byte is much the quicker.
    if "int64" in types.values() and any(x in data and b"0" + x in data for x in (b"x", b"X")):
        types = {at: kind for at, kind in types.items() if kind != "int64"}
    columns, skipped = None, Counter[str]()
    if dialect.tidy and not verbatim and b"#" not in data:
        columns = _parse_untouched(data, dialect, types, threads)
    records = None if columns and b'"' not in data else split_records(data, dialect.separator)
    if records and records.unclosed:
        raise unclosed_quote(source, lines_before + records.lines[-2] + 1)
    # The line of each row.
    starts: range | np.ndarray
    if columns and (records is None or records.lines[-1] == len(columns[0])):
        starts = range(line_count := len(columns[0]))
    else:
        assert records is not None
        is_row, skipped = data_rows(records, dialect.separator, width, verbatim, ends_file)
        starts, line_count = records.lines[:-1][is_row].astype(np.int32), int(records.lines[-1])
        lines = select(records.array(TEXT), is_row)
        tidied, separator = _tidy(
            lines, dialect, lambda row: f"{source}, line {lines_before + int(starts[row]) + 1}"
        )
        columns = _parse(tidied, separator, width + 1, types, threads)
        if columns is None or len(columns.pop()) != len(lines):
            raise InputError(f"{source} cannot be split into rows; check its quotation marks")
    text_columns = {at for at, column in enumerate(columns) if column.type == TEXT}
    # A text column also keeps its spelling, and its value under each decimal mark.
    spelled = len(data) + 24 * len(starts) * len(text_columns) if text_columns else 0
    table = Table(
        source,
        dialect.labels,
        len(starts),
        columns.__getitem__,
        lambda row: f"line {lines_before + int(starts[row]) + 1}",
        text_columns,
        reading.options.na,
        dialect.index,
        dialect.separator,
        skipped=skipped,
        nbytes=8 * len(starts) * width + spelled,
    )
    return table, line_count


def unclosed_quote(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: a quotation mark is never closed")


def _parse(
    data: pa.Buffer | bytes,
    separator: str,
    width: int,
    types: dict[int, str],
    threads: bool,
    quotes: bool = True,
) -> list[pa.ChunkedArray] | None:
    """None if a row is ragged. A column with a cell that is not of its type comes as text."""
    names, types = [str(at) for at in range(width)], dict(types)
    if not len(data):
        return [pa.chunked_array([], TEXT) for _ in names]
    # Each block costs a little per column, so wide tables get larger ones.
    block_size, attempts = max(1 << 20, width << 14), 0
    while True:
        kinds = {name: types.get(at, TEXT) for at, name in enumerate(names)}
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=threads, block_size=block_size, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=quotes, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=kinds, null_values=_NULLS),
            ).columns
        except pa.ArrowInvalid as error:
            if "straddl" in str(error) and block_size <= len(data):
                block_size = len(data) + 1
            elif types and (column := re.match(r"In CSV column #(\d+)", str(error))):
                attempts += 1
                if types.pop(int(column[1]), None) is None or attempts == _MOST_ATTEMPTS:
                    types.clear()
            else:
                return None


def _parse_untouched(
    data: bytes, dialect: Dialect, types: dict[int, str], threads: bool
) -> list[pa.ChunkedArray] | None:
    """The quick way, where every line is a full row. None for any other text."""
    width, aligned = len(dialect.labels), dialect.separator in ALIGNED
    if dialect.separator == GAPS or (aligned and (b"\t" in data or len(types) < width)):
        return None
    columns = _parse(data, dialect.separator, width, types, threads, quotes=b'"' in data)
    if columns is None or (aligned and any(c.null_count or c.type == TEXT for c in columns)):
        return None
    # Here an empty row looks like a row of missing values.
    empty = np.ones(len(columns[0]), bool)
    for column in sorted(columns, key=lambda column: column.type == TEXT):
        if column.type == TEXT:
            empty &= matches(to_text(column), "^[-=+|: `\x1a]*$")
        elif column.null_count:
            empty &= np.isnan(to_floats(column))
        else:
            return columns
        if not empty.any():
            return columns
    return None


def _tabbed(lines: pa.Array, separator: str) -> pa.Array:
    lines = pc.ascii_trim_whitespace(lines)
    if separator == GAPS:
        return pc.replace_substring_regex(lines, r"[ \t]{2,}", "\t")
    if matches(lines, '"').any():
        cell = r'("(?:[^"]|"")*"|[^ \t]+)[ \t]*'
        return pc.ascii_rtrim(pc.replace_substring_regex(lines, cell, "\\1\t"), "\t")
    return pc.binary_join(pc.ascii_split_whitespace(lines), text_scalar("\t"))


def _tidy(lines: pa.Array, dialect: Dialect, place: Callable[[int], str]) -> tuple[pa.Buffer, str]:
    """The rows as regular CSV, with one empty cell more, so that no line is blank."""
    aligned, width = dialect.separator in ALIGNED, len(dialect.labels)
    separator = "\t" if aligned else dialect.separator
    if not len(lines):
        return pa.py_buffer(b""), separator
    if aligned:
        lines = _tabbed(lines, dialect.separator)
    lines = pc.ascii_rtrim(lines, "\r\n")
    if matches(lines, '"').any():
        lines = pc.replace_substring_regex(lines, f'(^|{escaped(separator)}) +"', '\\1"')
    if ((cells := _count_cells(lines, separator)) > width).any():
        trimmed = pc.replace_substring_regex(lines, f'(?:{escaped(separator)}(?:""| *))+$', "")
        lines = pc.if_else(from_numpy(cells > width), trimmed, lines)
        cells = _count_cells(lines, separator)
    # In aligned text nothing shows which cell a short row lacks.
    if (ragged := (cells != width) if aligned else (cells > width)).any():
        row = int(ragged.argmax())
        has_digits = matches(lines[row : row + 1], "[0-9]")[0]
        remedy = _ragged_remedy(dialect) if has_digits else "A second table or a note starts here"
        raise InputError(
            f"{place(row)}: {cells[row]} cells in a table of {width} columns. {remedy}"
        )
    what = f"{place(int(cells.argmin()))} and other short rows, filled out,"
    check_size(16 * int((width - cells).sum()), what, in_parts=False)
    padding = pc.binary_repeat(text_scalar(separator), from_numpy(width + 1 - cells))
    joined = pc.binary_join_element_wise(lines, padding, text_scalar("\n"), text_scalar(""))
    size = int(to_integers(pc.binary_length(joined)).sum())
    return joined.buffers()[2][:size], separator


def _count_cells(lines: pa.Array, separator: str) -> np.ndarray:
    if matches(lines, '"').any():
        lines = pc.replace_substring_regex(lines, f'(^|{escaped(separator)})"(?:[^"]|"")*"', "\\1")
    return to_integers(pc.count_substring(lines, separator)) + 1


def _ragged_remedy(dialect: Dialect) -> str:
    if dialect.separator in ALIGNED:
        remedy = "Write NA for a missing value, and put quotes around text that holds spaces"
    else:
        remedy = f"Put quotes around any cell that holds {dialect.separator!r}"
    return f"{remedy}; --separator, --skip and --no-header correct a wrong guess at the layout"
