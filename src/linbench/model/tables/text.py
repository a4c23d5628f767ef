"""Parses the rows of a delimited or space-aligned text file."""

import re
from collections.abc import Callable
from functools import cache
from mmap import mmap
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import (
    TEXT,
    float_chunks,
    from_numpy,
    matches,
    pc,
    select,
    text_scalar,
    to_integers,
    to_text,
)
from linbench.model.tables.dialect import Dialect
from linbench.model.tables.records import (
    ALIGNED,
    GAPS,
    Records,
    data_rows,
    escaped,
    split_records,
)
from linbench.model.tables.spelling import MISSING
from linbench.model.tables.table import Table

Content = bytes | mmap
Text = TypeVar("Text", bound=Content)

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NULLS = sorted(
    {spell(mark) for mark in MISSING for spell in (str, str.upper, str.title)} - {"\\n"}
)


def to_utf8(data: Text, source: str) -> Text | bytes:
    text: Text | bytes = data
    if np.frombuffer(data, np.uint8).max(initial=0) > 127:
        from charset_normalizer import from_bytes

        found = from_bytes(
            data[:], cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
        )
        if not found:
            raise _not_text(source)
        # The library's own ranking goes by language, and reads a UTF-8 minus sign as cp1252.
        text = str(min(found, key=lambda match: match.encoding == "cp1252")).encode()
    if 8 * text[:4096].count(b"\0") > min(len(text), 4096):
        raise _not_text(source)
    return text


def _not_text(source: str) -> InputError:
    return InputError(f"{source} is not Parquet, xlsx, or text in UTF-8, UTF-16 or cp1252")


def body_offset(data: Content, dialect: Dialect) -> int:
    before = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){%d}" % dialect.skip, data)
    return before.end() if before else len(data)


def parse_rows(
    data: Content,
    source: str,
    dialect: Dialect,
    *,
    start: int = 0,
    lines_before: int,
    verbatim: bool = False,
    threads: bool = True,
) -> Table:
    """The table in `data[start:]`. `verbatim` keeps every cell as text, and empty rows."""

    @cache
    def surveyed() -> tuple[Records, np.ndarray]:
        records = split_records(data[start:], dialect.separator)
        if records.unclosed:
            raise unclosed_quote(source, lines_before + records.lines[-1] + 1)
        return records, data_rows(records, dialect.separator, len(dialect.labels), verbatim)

    def locate(row: int) -> str:
        records, rows = surveyed()
        return f"line {lines_before + records.lines[rows][row] + 1}"

    plain = frozenset() if verbatim else dialect.plain
    columns = None
    if dialect.tidy and not verbatim and data.find(b"#", start) < 0:
        columns = _parse_untouched(data, start, dialect, threads)
        # An unclosed quote in the last column would swallow the rest of the file.
        if columns and data.find(b'"', start) >= 0 and surveyed()[1].sum() != len(columns[0]):
            columns = None
    if columns is None:
        records, rows = surveyed()
        lines = select(records.array(TEXT), rows)
        tidied, separator = _tidy(lines, dialect, lambda row: f"{source}, {locate(row)}")
        width = len(dialect.labels)
        for attempt in dict.fromkeys([plain, frozenset()]):
            columns = columns or _parse(tidied, separator, width + 1, attempt, threads)
        if columns is None or len(columns[0]) != len(lines):
            raise InputError(f"{source} cannot be split into rows; check its quotation marks")
    return Table(
        source,
        dialect.labels,
        len(columns[0]),
        columns.__getitem__,
        locate,
        dialect.index,
        dialect.separator,
    )


def unclosed_quote(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: a quotation mark is never closed")


def _parse(
    data: pa.Buffer,
    separator: str,
    width: int,
    plain: frozenset[int],
    threads: bool,
    quotes: bool = True,
) -> list[pa.ChunkedArray] | None:
    """None if a row is ragged, or a cell in a `plain` column is not a plain number."""
    types = {str(at): pa.float64() if at in plain else TEXT for at in range(width)}
    if not data.size:
        return [pa.chunked_array([], kind) for kind in types.values()]
    # Each block costs a little per column, so wide tables get larger ones.
    for block_size in (max(1 << 20, width << 14), min(data.size + 1, 1 << 30)):
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=list(types), use_threads=threads, block_size=block_size
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quotes),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=_NULLS),
            ).columns
        except pa.ArrowInvalid as error:
            if "straddl" not in str(error):  # Only a row longer than a block is worth a retry.
                break
    return None


def _parse_untouched(
    data: Content, start: int, dialect: Dialect, threads: bool
) -> list[pa.ChunkedArray] | None:
    """The quick way, for a file in which every line is a full row. None for any other."""
    if dialect.separator == GAPS or (dialect.separator in ALIGNED and data.find(b"\t") >= 0):
        return None
    body, quotes = pa.py_buffer(data)[start:], data.find(b'"', start) >= 0
    columns = _parse(body, dialect.separator, len(dialect.labels), dialect.plain, threads, quotes)
    if columns is None or (dialect.separator in ALIGNED and len(dialect.plain) < len(columns)):
        return None
    # Here an empty row looks like a row of missing values, which would be counted as dropped.
    empty = np.ones(len(columns[0]), bool)
    for column in sorted(columns, key=lambda column: column.type == TEXT):
        if column.type == TEXT:
            empty &= matches(to_text(column), "^[-=+|: `\x1a]*$")
        elif column.null_count:
            empty &= np.concatenate([np.isnan(chunk) for chunk in float_chunks(column)])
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
        return pc.replace_substring_regex(lines, r'("(?:[^"]|"")*"|[^ \t]+)[ \t]*', "\\1\t")
    return pc.binary_join(pc.ascii_split_whitespace(lines), text_scalar("\t"))


def _tidy(lines: pa.Array, dialect: Dialect, place: Callable[[int], str]) -> tuple[pa.Buffer, str]:
    """The rows as regular CSV, with one empty cell more, so that no line is blank."""
    aligned, width = dialect.separator in ALIGNED, len(dialect.labels)
    separator = "\t" if aligned else dialect.separator
    if not len(lines):
        return pa.py_buffer(b""), separator
    if aligned:
        lines = _tabbed(lines, dialect.separator)
    unquoted = lines = pc.ascii_rtrim(lines, f"{separator} \t\r\n")
    if matches(lines, '"').any():
        cell_start = f"(^|{escaped(separator)})"
        lines = pc.replace_substring_regex(lines, f'{cell_start} +"', '\\1"')
        lines = pc.replace_substring_regex(lines, f'(?:{escaped(separator)}"")+$', "")
        unquoted = pc.replace_substring_regex(lines, f'{cell_start}"(?:[^"]|"")*"', "\\1")
    cells = to_integers(pc.count_substring(unquoted, separator)) + 1
    # In aligned text nothing shows which cell a short row lacks.
    if (ragged := (cells != width) if aligned else (cells > width)).any():
        row = int(ragged.argmax())
        raise InputError(
            f"{place(row)}: {cells[row]} cells in a table of {width} "
            f"columns. {_ragged_remedy(dialect)}"
        )
    padding = pc.binary_repeat(text_scalar(separator), from_numpy(width + 1 - cells))
    joined = pc.binary_join_element_wise(lines, padding, text_scalar("\n"), text_scalar(""))
    size = int(to_integers(pc.binary_length(joined)).sum())
    return joined.buffers()[2][:size], separator


def _ragged_remedy(dialect: Dialect) -> str:
    if dialect.separator in ALIGNED:
        remedy = "Write NA for a missing value, and put quotes around text that holds spaces"
    else:
        remedy = f"Put quotes around any cell that holds {dialect.separator!r}"
    return f"{remedy}; --separator and --no-header correct a wrong guess at the layout"
