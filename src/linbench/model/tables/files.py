"""Opens a file of any supported format. Its first bytes tell the format, not its name."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, cast

from linbench.errors import InputError
from linbench.model.tables.blocks import text_tables
from linbench.model.tables.limits import check_size
from linbench.model.tables.table import Reading, Table
from linbench.model.tables.text import to_utf8

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
# Each part of a gzip file is reached by unpacking all that comes before it.
MAX_GZIP_BYTES = 500_000_000
_HEAD_BYTES = 4096
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook; save it as xlsx or CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
}


@contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from None


def _read_whole(stream: IO[bytes], what: str, in_parts: bool = False) -> bytes:
    content = io.BytesIO()
    while block := stream.read(1 << 23):
        content.write(block)
        check_size(content.tell(), what, in_parts)
    return content.getvalue()


@dataclass(frozen=True)
class _File:
    """A path, or the content of what cannot be read twice."""

    source: str
    content: bytes | None = None

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        held = self.content
        with (
            _readable(self.source),
            open(self.source, "rb") if held is None else io.BytesIO(held) as file,
        ):
            packed = file.read(len(GZIP)) == GZIP
            file.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file

    def read(self, in_parts: bool = False) -> bytes:
        with self.unpacked() as file:
            return _read_whole(file, f"{self.source}, unpacked,", in_parts)

    def decoded(self) -> IO[bytes]:
        """For UTF-16, which cannot be cut at its line ends as bytes."""
        return io.BytesIO(to_utf8(self.read()))

    def sheet(self, reading: Reading) -> Table:
        from linbench.model.tables.workbook import read_workbook

        table = read_workbook(self.read(), self.source, reading)
        table.reload = partial(self.sheet, reading)
        return table


def _find(path: str) -> _File:
    source = "standard input" if path == "-" else path
    with _readable(source):
        if path == "-":
            return _File(source, _read_whole(sys.stdin.buffer, source))
        if os.path.isfile(path):
            return _File(source)
        with open(path, "rb") as pipe:
            return _File(source, _read_whole(pipe, source))


def read_tables(path: str, reading: Reading) -> Iterator[Table]:
    """A file's rows, some at a time. "-" is standard input."""
    file = _find(path)
    source, whole = file.source, reading.part_bytes is None
    may_stream = file.content is None and not reading.verbatim
    with file.unpacked() as stream:
        head, packed = stream.read(_HEAD_BYTES), isinstance(stream, gzip.GzipFile)
        if packed and not whole and stream.seek(MAX_GZIP_BYTES) and stream.read(1):
            raise InputError(
                f"{source} unpacks to over {MAX_GZIP_BYTES // 10**6} MB, and gzip cannot be read "
                "from the middle; unpack it, or split it into several files"
            )
    for signature, problem in _UNSUPPORTED.items():
        if head.startswith(signature):
            raise InputError(f"{source} is {problem}")
    # A file that is only named so counts too, to be reported as damaged Parquet.
    if head.startswith(PARQUET) or source.lower().endswith(".parquet"):
        from linbench.model.tables.parquet import parquet_tables

        yield from parquet_tables(file.read() if packed else file.content or path, source, reading)
    elif head.startswith(ZIP):
        yield file.sheet(reading)
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        opener = _File(source, file.decoded().read()).unpacked if whole else file.decoded
        yield from text_tables(opener, source, reading)
    # Among several files, an empty one is no fault.
    elif whole or head.strip() or len(head) == _HEAD_BYTES:
        if whole and packed:
            file = _File(source, file.read(may_stream))
        elif whole and file.content is None:
            check_size(os.path.getsize(path), source, may_stream)
        yield from text_tables(file.unpacked, source, reading)
