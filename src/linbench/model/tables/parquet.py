"""Reads Parquet one column at a time, so that only the columns in use cost anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import TEXT, text_scalar
from linbench.model.tables.limits import check_size, check_width
from linbench.model.tables.table import Table


@contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error}") from None


def _open(file: str | pa.BufferReader, source: str) -> pyarrow.parquet.ParquetFile:
    with _readable(source):
        return pyarrow.parquet.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
        )


def _simplified(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as they are; all else as text."""
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return column
    try:
        if pa.types.is_duration(kind):  # Its text would be a bare count of unknown units.
            raise pa.ArrowNotImplementedError
        text = column.cast(TEXT)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.chunked_array([pa.repeat(text_scalar(f"<{kind}>"), len(column))])
    # Through text a decimal is rounded correctly.
    return text.cast(pa.float64()) if pa.types.is_decimal(kind) else text


def _read_slice(
    file: pyarrow.parquet.ParquetFile, name: str, groups: range, skip: int, rows: int
) -> pa.ChunkedArray:
    chunks = []
    for batch in file.iter_batches(row_groups=groups, columns=[name], use_threads=False):
        chunk = batch.column(batch.schema.names.index(name))[min(skip, len(batch)) :][:rows]
        skip, rows = max(skip - len(batch), 0), rows - len(chunk)
        if len(chunk):
            chunks.append(chunk)
        if not rows:
            break
    return pa.chunked_array(chunks)


def _table(
    file: pyarrow.parquet.ParquetFile, source: str, groups: range, skip: int, rows: int, before: int
) -> Table:
    with _readable(source):
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = schema.names
    check_width(len(names), source)
    whole = rows == sum(file.metadata.row_group(group).num_rows for group in groups)

    @lru_cache(maxsize=1)
    def column(position: int) -> pa.ChunkedArray:
        name = names[position]
        if not rows:
            return _simplified(pa.chunked_array([], schema.types[position]))
        with _readable(source):
            if not whole:
                return _simplified(_read_slice(file, name, groups, skip, rows))
            read = file.read_row_groups(groups, [name], use_threads=False)
            return _simplified(read.column(read.schema.get_all_field_indices(name)[0]))

    return Table(
        source,
        [" ".join(name.split()) for name in names],
        rows,
        column,
        lambda row: f"row {before + row + 1}",
        frozenset(at for at, name in enumerate(names) if name in [*index, "", "Unnamed: 0"]),
        starts_file=False,  # Programs write Parquet, and they add no totals.
        ends_file=False,
    )


def read_parquet(path_or_data: str | bytes, source: str) -> Table:
    file = _open(
        pa.BufferReader(path_or_data) if isinstance(path_or_data, bytes) else path_or_data, source
    )
    metadata = file.metadata
    groups = range(metadata.num_row_groups)
    unpacked = sum(metadata.row_group(group).total_byte_size for group in groups)
    check_size(max(unpacked, 8 * metadata.num_rows * metadata.num_columns), f"{source}, unpacked,")
    return _table(file, source, groups, 0, metadata.num_rows, 0)


@dataclass(frozen=True)
class ParquetPart:
    """Whole row groups, or a slice of a large one."""

    path: str
    groups: range
    skip: int
    rows: int
    rows_before: int

    def read(self) -> Table:
        file = _open(self.path, self.path)
        return _table(file, self.path, self.groups, self.skip, self.rows, self.rows_before)


def parquet_parts(path: str, max_rows: int) -> Iterator[ParquetPart]:
    with _open(path, path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    first = before = 0
    while first < len(sizes):
        end, rows = first + 1, sizes[first]
        while end < len(sizes) and rows + sizes[end] <= max_rows:
            end, rows = end + 1, rows + sizes[end]
        # A slice decodes the rows before it again, so a group a little too large stays whole.
        step = max_rows if rows > 2 * max_rows else max(rows, 1)
        for skip in range(0, rows, step):
            yield ParquetPart(path, range(first, end), skip, min(step, rows - skip), before + skip)
        first, before = end, before + rows
