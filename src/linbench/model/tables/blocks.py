"""Cuts a text file into blocks of whole rows, so that parsing needs little memory."""

import io
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO

from linbench.errors import InputError
from linbench.model.tables.dialect import HEAD_BYTES, Dialect, find_dialect
from linbench.model.tables.limits import size_limit
from linbench.model.tables.records import split_records
from linbench.model.tables.table import Reading, Table
from linbench.model.tables.text import parse_rows, to_utf8, unclosed_quote

BLOCK_BYTES = 16_000_000
MAX_ROW_BYTES = 24_000_000
# Very short rows take some fifty times their size while they are tidied.
_SHARE_OF_LIMIT = 32

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class _Block:
    open: Opener
    source: str
    dialect: Dialect
    reading: Reading
    span: range
    lines_before: int
    ends_file: bool

    def parse(self, data: bytes, threads: bool) -> tuple[Table, int]:
        where = self.lines_before, self.ends_file
        return parse_rows(to_utf8(data), self.source, self.dialect, self.reading, *where, threads)

    def __call__(self) -> Table:
        with self.open() as file:
            file.seek(self.span.start)
            return self.parse(file.read(len(self.span)), threads=False)[0]


def text_tables(opener: Opener, source: str, reading: Reading) -> Iterator[Table]:
    """At least one table, though perhaps with no rows."""
    with opener() as file:
        rest = file.read(HEAD_BYTES)
        more = len(rest) == HEAD_BYTES
        if 8 * rest[:4096].count(b"\0") > min(len(rest), 4096):
            raise InputError(f"{source} is not Parquet, xlsx, or text in UTF-8, UTF-16 or cp1252")
        head = rest[: _after_last_line(rest) or None] if more else rest
        dialect = find_dialect(to_utf8(head), source, reading)
        above = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){%d}" % dialect.skip, rest)
        start, lines = above.end() if above else len(rest), dialect.skip
        file.seek(start)
        block_bytes = _block_bytes(len(dialect.labels), len(rest))
        rest, more, upcoming = b"", True, _start_reading(file, block_bytes)
        while more:
            fresh, more = upcoming.result()
            data = rest + fresh
            cut = _after_last_record(data, source, dialect, lines) if more else len(data)
            data, rest = data[:cut], data[cut:]
            if more:
                upcoming = _start_reading(file, max(block_bytes, len(rest)))
            if data or not more:
                span = range(start, start + cut)
                block = _Block(opener, source, dialect, reading, span, lines, not more)
                table, taken = block.parse(data, threads=True)
                table.reload = block
                if lines == dialect.skip:
                    table.skipped["preamble"] = dialect.preamble
                yield table
                start, lines = start + cut, lines + taken


def _start_reading(file: IO[bytes], size: int) -> Future[tuple[bytes, bool]]:
    """The next bytes and whether more follow, read while the last ones are parsed."""
    upcoming: Future[tuple[bytes, bool]] = Future()

    def read() -> None:
        try:
            fresh = file.read(wanted := _to_line_end(file, size))
            upcoming.set_result((fresh, len(fresh) == wanted))
        except Exception as error:  # raised again by `result`
            upcoming.set_exception(error)

    # Not an executor's thread, as those refuse work once the main thread has ended.
    threading.Thread(target=read).start()
    return upcoming


def _block_bytes(width: int, head_bytes: int) -> int:
    """Each block costs a little per column, so wide tables get larger ones."""
    wanted = BLOCK_BYTES * (1 + width // 250)
    return min(wanted, max(size_limit() // _SHARE_OF_LIMIT, 2**16) if head_bytes > 2**16 else 2**16)


def _to_line_end(file: IO[bytes], size: int) -> int:
    """A little more than `size`, since a block that ends with a line needs no copying."""
    if not isinstance(file, io.BufferedReader):
        return size
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(2**16))
    file.seek(start)
    return size


def _after_last_line(data: bytes) -> int:
    # A carriage return at the very end may be half of a line end.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def _after_last_record(data: bytes, source: str, dialect: Dialect, lines_before: int) -> int:
    """Follows the quotes, so that no cut falls inside a cell."""
    records = split_records(data, dialect.separator) if b'"' in data else None
    cut = int(records.offsets[-2]) if records else _after_last_line(data)
    if not cut and len(data) > MAX_ROW_BYTES:
        if records and records.unclosed:
            raise unclosed_quote(source, lines_before + 1)
        raise InputError(
            f"{source}, line {lines_before + 1} is over {MAX_ROW_BYTES // 10**6} MB long"
        )
    return cut
