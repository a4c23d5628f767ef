"""Cuts a file into parts that can be read independently."""

import codecs
import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from linbench.backends.errors import InputError
from linbench.model.tables.dialect import HEAD_BYTES, Dialect, find_dialect
from linbench.model.tables.files import GZIP, ZIP, is_parquet, open_table, reading
from linbench.model.tables.limits import TooLarge
from linbench.model.tables.records import data_rows, split_records
from linbench.model.tables.table import ReadOptions, Table
from linbench.model.tables.text import body_offset, parse_rows, to_utf8, unclosed_quote

BLOCK_BYTES = 24_000_000
# Each part of a gzip file is reached by unpacking all that comes before it.
MAX_GZIP_BYTES = 500_000_000


class Part(Protocol):
    @property
    def rows(self) -> int: ...

    def read(self) -> Table: ...


@dataclass(frozen=True)
class WholeFile:
    path: str
    options: ReadOptions
    rows: int

    def read(self) -> Table:
        return open_table(self.path, self.options)


@dataclass(frozen=True)
class TextPart:
    path: str
    dialect: Dialect
    span: range
    rows: int
    lines_before: int
    starts_file: bool
    ends_file: bool

    def read(self) -> Table:
        with reading(self.path), _open(self.path) as file:
            file.seek(self.span.start)
            data = to_utf8(file.read(len(self.span)), self.path)
        table = parse_rows(
            data, self.path, self.dialect, lines_before=self.lines_before, threads=False
        )
        if table.rows != self.rows:
            raise InputError(f"{self.path} changed while it was being read")
        table.starts_file, table.ends_file = self.starts_file, self.ends_file
        return table


def _open(path: str) -> io.BufferedIOBase:
    with open(path, "rb") as file:
        packed = file.read(len(GZIP)) == GZIP
    return gzip.open(path) if packed else open(path, "rb")


def file_parts(path: str, options: ReadOptions, max_rows: int) -> Iterator[Part]:
    with reading(path), _open(path) as file:
        head = file.read(HEAD_BYTES)
    if is_parquet(head, path):
        from linbench.model.tables.parquet import parquet_parts

        yield from parquet_parts(path, max_rows)
    elif head.startswith((ZIP, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            rows = open_table(path, options).rows
        except TooLarge:
            raise InputError(
                f"{path} is too large for memory, and UTF-16 and xlsx cannot be read in parts; "
                "save it as UTF-8 CSV or Parquet"
            ) from None
        if rows:
            yield WholeFile(path, options, rows)
    elif head.strip():
        if len(head) == HEAD_BYTES:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        dialect = find_dialect(to_utf8(head, path), path, options)
        with reading(path), _open(path) as file:
            start = body_offset(head, dialect) or len(codecs.BOM_UTF8) * head.startswith(
                codecs.BOM_UTF8
            )
            yield from _marking_the_end(_text_parts(file, path, dialect, start, max_rows))


def _marking_the_end(parts: Iterator[TextPart]) -> Iterator[TextPart]:
    if (held := next(parts, None)) is not None:
        for part in parts:
            yield held
            held = part
        yield replace(held, ends_file=True)


def _text_parts(
    file: io.BufferedIOBase, path: str, dialect: Dialect, start: int, max_rows: int
) -> Iterator[TextPart]:
    """One pass that follows the quotes, so that no cut falls inside a cell."""
    file.seek(start)
    lines, rest, first, more = dialect.skip, b"", True, True
    while more:
        block = file.read(BLOCK_BYTES)
        more = len(block) == BLOCK_BYTES
        if isinstance(file, gzip.GzipFile) and start > MAX_GZIP_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_GZIP_BYTES // 10**6} MB, and gzip cannot be read "
                "from the middle; unpack it, or split it into several files"
            )
        records = split_records(rest + block, dialect.separator)
        # The last record may go on in the next block.
        whole = len(records.lines) - more
        if records.unclosed and not (more and whole):
            raise unclosed_quote(path, lines + records.lines[-1] + 1)
        if more and not whole:
            raise InputError(f"{path}, line {lines + 1} is over {BLOCK_BYTES // 10**6} MB long")
        is_row = data_rows(records, dialect.separator, len(dialect.labels), keep_empty=False)
        rows = np.flatnonzero(is_row[:whole])
        for at in range(0, len(rows), max_rows):
            run = rows[at : at + max_rows]
            span = range(start + records.offsets[run[0]], start + records.offsets[run[-1] + 1])
            before = lines + int(records.lines[run[0]])
            yield TextPart(path, dialect, span, len(run), before, first, ends_file=False)
            first = False
        if more:
            cut = int(records.offsets[whole])
            start, lines, rest = start + cut, lines + int(records.lines[whole]), records.data[cut:]
