"""Reads Parquet one column at a time, so that only the columns in use cost anything."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from linbench.errors import InputError
from linbench.model.tables.arrays import TEXT, from_texts, is_numeric, pc, text_scalar, to_floats
from linbench.model.tables.limits import check_size, check_width, size_limit
from linbench.model.tables.table import Reading, Table, quoted

_BATCH_ROWS = 2**20
# Looking at text copies it, so it counts this many times against the limit.
_TEXT_COPIES = 2


@contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, InputError):
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error}") from None


def _open(
    file: str | bytes, source: str, as_dictionary: list[str] | None = None
) -> pyarrow.parquet.ParquetFile:
    with _readable(source):
        return pyarrow.parquet.ParquetFile(
            pa.BufferReader(file) if isinstance(file, bytes) else file,
            read_dictionary=as_dictionary,
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        )


def _as_text(chunk: pa.Array, verbatim: bool) -> pa.Array:
    # A duration's text would be a bare count of unknown units.
    if not pa.types.is_duration(chunk.type):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            return chunk.cast(TEXT)
    if verbatim:
        return from_texts(["" if cell is None else str(cell) for cell in chunk.to_pylist()])
    return pa.repeat(text_scalar(f"<{chunk.type}>"), len(chunk))


def _unpacked_bytes(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type):
        return chunk.nbytes
    lengths = pc.binary_length(chunk.dictionary.cast(pa.large_binary())).take(chunk.indices)
    return 8 * len(chunk) + int(np.nansum(to_floats(lengths)))


@dataclass(frozen=True)
class _Rows:
    """Whole row groups, or a slice of a large one."""

    file: str | bytes
    source: str
    reading: Reading
    groups: range
    skip: int
    rows: int
    rows_before: int

    def __call__(self) -> Table:
        with _readable(self.source):
            columns = _Columns(self)
            index = (columns.schema.pandas_metadata or {}).get("index_columns", [])
        names, kinds = columns.names, columns.kinds
        decimals = [at for at, kind in enumerate(kinds) if pa.types.is_decimal(kind)]
        table = Table(
            self.source,
            [" ".join(name.split()) for name in names],
            self.rows,
            columns.read,
            lambda row: f"row {self.rows_before + row + 1}",
            {at for at, kind in enumerate(kinds) if not is_numeric(kind)},
            self.reading.options.na,
            frozenset(at for at, name in enumerate(names) if name in [*index, "", "Unnamed: 0"]),
            # Through text a decimal is rounded correctly.
            stored={at: to_floats(columns.read(at).cast(pa.float64())) for at in decimals},
            bounds=columns.bounds,
        )
        table.reload = self
        return table


class _Columns:
    """A string stored once may fill every row, so text is measured before it is spelled out."""

    def __init__(self, rows: _Rows) -> None:
        self.rows, file = rows, _open(rows.file, rows.source)
        self.schema = file.schema_arrow
        self.names, self.kinds = self.schema.names, self.schema.types
        # What the file says of each column, in each row group.
        self.leaves: dict[str, list[Any]] = {}
        for group in map(file.metadata.row_group, rows.groups):
            for leaf in map(group.column, range(group.num_columns)):
                self.leaves.setdefault(leaf.path_in_schema, []).append(leaf)
        self.as_dictionary = {
            name
            for name in self.leaves.keys() & self.names
            if self.leaves[name][0].physical_type == "BYTE_ARRAY"
            and not any("DELTA" in code for leaf in self.leaves[name] for code in leaf.encodings)
        }
        self.file = (
            _open(rows.file, rows.source, [*self.as_dictionary]) if self.as_dictionary else file
        )
        self.texts: dict[int, pa.ChunkedArray] = {}
        self.text_bytes = 0
        self.latest: tuple[int, pa.ChunkedArray] | None = None

    def bounds(self, position: int) -> tuple[float, float] | None:
        known = [leaf.statistics for leaf in self.leaves.get(self.names[position], [])]
        if not known or not all(one and one.has_min_max for one in known):
            return None
        return float(min(one.min for one in known)), float(max(one.max for one in known))

    def read(self, position: int) -> pa.ChunkedArray:
        name, kind = self.names[position], self.kinds[position]
        with _readable(self.rows.source):
            if not is_numeric(kind):
                if position not in self.texts:
                    self.texts[position] = pa.chunked_array(list(self._text(name, kind)), TEXT)
                return self.texts[position]
            if not self.latest or self.latest[0] != position:
                chunks = list(self._chunks(name, _BATCH_ROWS))
                self.latest = position, pa.chunked_array(chunks, kind)
            return self.latest[1]

    def _chunks(self, name: str, batch_rows: int) -> Iterator[pa.Array]:
        skip, rows, groups = self.rows.skip, self.rows.rows, self.rows.groups
        for batch in self.file.iter_batches(batch_rows, groups, [name], False) if rows else ():
            chunk = batch.column(batch.schema.names.index(name))[min(skip, len(batch)) :][:rows]
            skip, rows = max(skip - len(batch), 0), rows - len(chunk)
            yield chunk
            if not rows:
                break

    def _text(self, name: str, kind: pa.DataType) -> Iterator[pa.Array]:
        source, reading, batch_rows = self.rows.source, self.rows.reading, _BATCH_ROWS
        if pa.types.is_nested(kind) and not reading.verbatim:
            yield pa.repeat(text_scalar("<nested>"), self.rows.rows)
            return
        if name not in self.as_dictionary and not (
            pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        ):
            # One value may be as long as all that is stored of its column.
            leaves = self.leaves.get(name) or [leaf for own in self.leaves.values() for leaf in own]
            longest = max((leaf.total_uncompressed_size for leaf in leaves), default=0)
            batch_rows = min(size_limit() // (longest + 1) + 1, batch_rows)
        for chunk in self._chunks(name, batch_rows):
            self.text_bytes += _TEXT_COPIES * _unpacked_bytes(chunk)
            what = f"{source}, with the text in column {quoted(name)} unpacked,"
            check_size(self.text_bytes, what, reading.part_bytes is None and not reading.verbatim)
            yield _as_text(chunk, reading.verbatim)


def parquet_tables(file: str | bytes, source: str, reading: Reading) -> Iterator[Table]:
    with _open(file, source) as opened:
        metadata = opened.metadata
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    check_width(metadata.num_columns, source)
    if reading.part_bytes is None:
        unpacked = max(
            sum(g.total_byte_size for g in groups), 8 * metadata.num_rows * metadata.num_columns
        )
        check_size(unpacked, f"{source}, unpacked,", isinstance(file, str) and not reading.verbatim)
        yield _Rows(file, source, reading, range(len(groups)), 0, metadata.num_rows, 0)()
        return
    sizes = [group.num_rows for group in groups]
    max_rows, first, before = max(reading.part_bytes // (8 * metadata.num_columns or 1), 1), 0, 0
    while first < len(sizes):
        end, rows = first + 1, sizes[first]
        while end < len(sizes) and rows + sizes[end] <= max_rows:
            end, rows = end + 1, rows + sizes[end]
        # A slice decodes the rows before it again, so a group a little too large stays whole.
        step = max_rows if rows > 2 * max_rows else max(rows, 1)
        for skip in range(0, rows, step):
            count = min(step, rows - skip)
            yield _Rows(file, source, reading, range(first, end), skip, count, before + skip)()
        first, before = end, before + rows
