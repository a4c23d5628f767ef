"""Arrow to numpy and back, through buffers.

`to_numpy`, `pyarrow.array` and `pyarrow.scalar` all import pandas, which takes longer than
reading and fitting a small table.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

TEXT = pa.large_string()


class _Compute:
    """`pyarrow.compute`, imported on first use: a table of plain numbers never needs it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyarrow.compute"), name)


pc = _Compute()


def from_offsets(data: bytes, offsets: np.ndarray, kind: pa.DataType = TEXT) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    return from_offsets(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def text_scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def from_numpy(values: np.ndarray) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def to_mask(array: pa.Array) -> np.ndarray:
    """Booleans without nulls."""
    return _bits(array, 1) if len(array) else np.zeros(0, bool)


def to_integers(array: pa.Array) -> np.ndarray:
    """Integers without nulls."""
    return _view(array.cast(pa.int64()), np.int64)


def _view(array: pa.Array, dtype: type) -> np.ndarray:
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), 8 * array.offset)


def to_floats(column: pa.Array | pa.ChunkedArray, out: np.ndarray | None = None) -> np.ndarray:
    """A numeric column, with NaN for null."""
    pieces = [np.zeros(0)]
    for chunk in getattr(column, "chunks", [column]):
        if chunk.type == pa.int64():
            values = _view(chunk, np.int64)
        else:
            chunk = chunk if chunk.type == pa.float64() else chunk.cast(pa.float64(), safe=False)
            values = _view(chunk, np.float64)
        pieces.append(np.where(_bits(chunk, 0), values, np.nan) if chunk.null_count else values)
    return np.concatenate(pieces, out=out)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def to_text(column: pa.ChunkedArray, trim: bool = True) -> pa.Array:
    """Any column as text, with "" for null."""
    if not len(column):
        return from_texts([])
    text = column.cast(TEXT)
    text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    if text.null_count:
        text = pc.coalesce(text, text_scalar(""))
    return pc.utf8_trim_whitespace(text) if trim else text


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(cells, pattern))


def is_among(cells: pa.Array, texts: Sequence[str]) -> np.ndarray:
    return to_mask(pc.is_in(cells, value_set=from_texts(texts)))


def select(cells: pa.Array, mask: np.ndarray) -> pa.Array:
    return cells if mask.all() else cells.filter(from_numpy(mask))
