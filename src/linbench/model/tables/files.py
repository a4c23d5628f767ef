"""Opens a file of any supported format. Its first bytes tell the format, not its name."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from typing import IO

from linbench.backends.errors import InputError
from linbench.model.tables.dialect import HEAD_BYTES, find_dialect
from linbench.model.tables.limits import check_size
from linbench.model.tables.table import ReadOptions, Table
from linbench.model.tables.text import Content, body_offset, parse_rows, to_utf8

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
# Copying a large file into fresh memory takes half as long as parsing it.
_MAPPED_BYTES = 2**24
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook; save it as xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
}


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from None


def is_parquet(start: bytes, source: str) -> bool:
    """A file that is only named so counts too, to be reported as damaged Parquet."""
    return start.startswith(PARQUET) or source.lower().endswith(".parquet")


def _read_stream(stream: IO[bytes] | gzip.GzipFile, what: str, in_parts: bool) -> bytes:
    content = io.BytesIO()
    while block := stream.read(1 << 23):
        content.write(block)
        check_size(content.tell(), what, in_parts)
    return content.getvalue()


def _content(path: str, source: str) -> Content | None:
    """The file's unpacked bytes. None for Parquet on disk, which is read column by column."""
    data: Content
    if path == "-":
        data = _read_stream(sys.stdin.buffer, source, in_parts=False)
    else:
        with open(path, "rb", buffering=0) as file:
            if not os.path.isfile(path):
                data = _read_stream(file, source, in_parts=False)
            elif is_parquet(file.read(len(PARQUET)), source):
                return None
            else:
                check_size(size := os.path.getsize(path), source)
                file.seek(0)
                large = size > _MAPPED_BYTES
                data = mmap(file.fileno(), 0, access=ACCESS_READ) if large else file.read()
    if data[: len(GZIP)] == GZIP:
        unpacking = gzip.GzipFile(fileobj=io.BytesIO(data))
        return _read_stream(unpacking, f"{source}, unpacked,", in_parts=os.path.isfile(path))
    return data


def open_table(path: str | os.PathLike[str], options: ReadOptions, verbatim: bool = False) -> Table:
    """`verbatim` keeps a text file's cells as they are spelled, and empty rows within the table."""
    path = os.fspath(path)
    source = "standard input" if path == "-" else path
    with reading(source):
        data = _content(path, source)
    head = b"" if data is None else data[:16]
    if data is None or head.startswith(PARQUET):
        from linbench.model.tables.parquet import read_parquet

        return read_parquet(data[:] if data else path, source)
    if head.startswith(ZIP):
        from linbench.model.tables.workbook import read_workbook

        return read_workbook(data[:], source, options, verbatim)
    for signature, problem in _UNSUPPORTED.items():
        if head.startswith(signature):
            raise InputError(f"{source} is {problem}")
    data = to_utf8(data, source)
    dialect = find_dialect(data[: 2 * HEAD_BYTES], source, options)
    start = body_offset(data, dialect)
    return parse_rows(
        data, source, dialect, start=start, lines_before=dialect.skip, verbatim=verbatim
    )
