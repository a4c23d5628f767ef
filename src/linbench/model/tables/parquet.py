"""Reads Parquet one column at a time, so that only the columns in use cost anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import TEXT, from_texts, pc, text_scalar, to_floats
from linbench.model.tables.limits import check_size, check_width, size_limit
from linbench.model.tables.table import Reading, Table, quoted
from linbench.model.tables.totals import FEW_ROWS

_BATCH_ROWS = 65_536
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


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _as_text(chunk: pa.Array, verbatim: bool) -> pa.Array:
    try:
        if pa.types.is_duration(chunk.type):  # Its text would be a bare count of unknown units.
            raise pa.ArrowNotImplementedError
        return chunk.cast(TEXT)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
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

    def _chunks(
        self, file: pyarrow.parquet.ParquetFile, name: str, batch_rows: int
    ) -> Iterator[pa.Array]:
        skip, rows = self.skip, self.rows
        for batch in file.iter_batches(batch_rows, self.groups, [name], use_threads=False):
            chunk = batch.column(batch.schema.names.index(name))[min(skip, len(batch)) :][:rows]
            skip, rows = max(skip - len(batch), 0), rows - len(chunk)
            yield chunk
            if not rows:
                break

    def _leaves(self, file: pyarrow.parquet.ParquetFile) -> dict[str, list]:
        """What the file says of each column, in each row group."""
        leaves: dict[str, list] = {}
        for group in map(file.metadata.row_group, self.groups):
            for leaf in map(group.column, range(group.num_columns)):
                leaves.setdefault(leaf.path_in_schema, []).append(leaf)
        return leaves

    def _safe_chunks(
        self, file: pyarrow.parquet.ParquetFile, name: str, leaves: list
    ) -> Iterator[pa.Array]:
        """A string stored once may fill every row, so no chunk is spelled out in full unseen."""
        if not any("BYTE_ARRAY" in leaf.physical_type for leaf in leaves):
            return self._chunks(file, name, _BATCH_ROWS)
        encodings = {encoding for leaf in leaves for encoding in leaf.encodings}
        flat = all(
            leaf.path_in_schema == name and leaf.physical_type == "BYTE_ARRAY" for leaf in leaves
        )
        if flat and not any("DELTA" in encoding for encoding in encodings):
            return self._chunks(_open(self.file, self.source, [name]), name, _BATCH_ROWS)
        longest = max(leaf.total_uncompressed_size for leaf in leaves)
        return self._chunks(file, name, min(size_limit() // (longest + 1) + 1, _BATCH_ROWS))

    def __call__(self) -> Table:
        file, verbatim = _open(self.file, self.source), self.reading.verbatim
        with _readable(self.source):
            schema, leaves = file.schema_arrow, self._leaves(file)
            index = (schema.pandas_metadata or {}).get("index_columns", [])
        names, kinds = schema.names, schema.types
        decimals = [at for at, kind in enumerate(kinds) if pa.types.is_decimal(kind)]
        others = [at for at, kind in enumerate(kinds) if not _is_number(kind)]
        texts, unpacked = dict[int, pa.ChunkedArray](), 0

        def text(position: int) -> pa.ChunkedArray:
            nonlocal unpacked
            name, chunks = names[position], []
            if pa.types.is_nested(kinds[position]) and not verbatim:
                return pa.chunked_array([pa.repeat(text_scalar("<nested>"), self.rows)])
            own = [
                leaf
                for path in leaves
                if f"{path}.".startswith(f"{name}.")
                for leaf in leaves[path]
            ]
            for chunk in self._safe_chunks(file, name, own):
                unpacked += _TEXT_COPIES * _unpacked_bytes(chunk)
                what = f"{self.source}, with the text in column {quoted(name)} unpacked,"
                check_size(unpacked, what, self.reading.part_bytes is None and not verbatim)
                chunks.append(_as_text(chunk, verbatim))
            return pa.chunked_array(chunks, TEXT)

        @lru_cache(maxsize=1)
        def column(position: int) -> pa.ChunkedArray:
            with _readable(self.source):
                if position not in others:
                    chunks = self._chunks(file, names[position], 2**20) if self.rows else ()
                    return pa.chunked_array(list(chunks), kinds[position])
                if position not in texts:
                    texts[position] = text(position) if self.rows else pa.chunked_array([], TEXT)
                return texts[position]

        def bounds(position: int) -> tuple[float, float] | None:
            known = [leaf.statistics for leaf in leaves.get(names[position], [])]
            if not known or not all(one and one.has_min_max for one in known):
                return None
            return float(min(one.min for one in known)), float(max(one.max for one in known))

        table = Table(
            self.source,
            [" ".join(name.split()) for name in names],
            self.rows,
            column,
            lambda row: f"row {self.rows_before + row + 1}",
            others,
            self.reading.options.na,
            frozenset(at for at, name in enumerate(names) if name in [*index, "", "Unnamed: 0"]),
            # Through text a decimal is rounded correctly.
            stored={at: to_floats(column(at).cast(pa.float64())) for at in decimals},
            bounds=bounds if self.rows > FEW_ROWS else None,
        )
        table.reload = self
        return table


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
