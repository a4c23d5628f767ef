"""Reading the caller's rows, in any memory order, into framed tiles that stay in cache.

A tile holds some rows of Z, column by column, `pitch` elements apart.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import callable_from_numba, inlined

# Elements by which fetching runs ahead of reading.
AHEAD = 1024


@callable_from_numba
def aligned_zeros(size: int, like: Array) -> Array:
    """Starting on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16, like.dtype)
    start = (64 - np.intp(spare.ctypes.data) % 64) % 64 // like.itemsize
    return spare[start : start + size]


@inlined
def _frame_of(scale: Array, shift: Array, column: int) -> tuple[Any, Any]:
    return simd.splat(scale, scale[np.uintp(column)]), simd.splat(scale, -shift[np.uintp(column)])


@inlined
def _put(tile: Array, to: int, values: Any, frame: tuple[Any, Any]) -> None:
    simd.store(tile, to, simd.fma(values, frame[0], frame[1]))


@inlined
def pack_columns(
    source: Array, start: int, count: int, scale: Array, shift: Array, tile: Array, pitch: int
) -> None:
    """Frame `count` rows of `source` into the first columns of `tile`.

    It also starts to fetch what comes next, which then arrives while the tile is worked on.
    """
    down, across = source.strides[0] // source.itemsize, source.strides[1] // source.itemsize
    columns, width, done = source.shape[1], simd.DOUBLES, 0
    if down == 1:
        done = count - count % width
        ahead = max(count, AHEAD // columns) if count * columns <= 8 * AHEAD else 2 * across
        for column in range(columns):
            at, to, frame = start + column * across, column * pitch, _frame_of(scale, shift, column)
            for row in range(0, done, width):
                simd.prefetch(source, at + row + ahead)
                _put(tile, to + row, simd.load_doubles(source, at + row), frame)
    elif across == 1 and columns > 1:
        done = count - count % width
        ahead, per_column = max(2 * width * down, AHEAD), width * down // columns
        # Long rows are read a few at a time, so that their cache lines are used up before they go.
        strip = max(AHEAD // down // width, 2) * width
        for top in range(0, done, strip):
            for pair in range(0, columns, 2):
                column = min(pair, columns - 2)
                frames = _frame_of(scale, shift, column), _frame_of(scale, shift, column + 1)
                for row in range(top, min(top + strip, done), width):
                    at, to = (start + row) * down, column * pitch + row
                    simd.prefetch(source, at + ahead + pair * per_column)
                    simd.prefetch(source, at + ahead + (pair + 1) * per_column)
                    left, right = simd.load_two_columns(source, at + column, down)
                    _put(tile, to, left, frames[0])
                    _put(tile, to + pitch, right, frames[1])
    for row in range(done, count):
        for column in range(columns):
            tile[column * pitch + row] = source[start + row, column] * scale[column] - shift[column]


@inlined
def _pack_places(
    places: Any, start: int, count: int, scale: Array, shift: Array, tile: Array, pitch: int
) -> None:
    """As `pack_columns`, from `Columns.places`."""
    whole = count - count % simd.DOUBLES
    for column in range(len(places)):
        size, kind, to = places[column, 1], places[column, 2], column * pitch
        address, frame = places[column, 0] + start * size, _frame_of(scale, shift, column)
        for row in range(0, whole, simd.DOUBLES):
            _put(tile, to + row, simd.read_register(address + row * size, kind), frame)
        for row in range(whole, count):
            tile[to + row] = (
                simd.read_one(address + row * size, kind) * scale[column] - shift[column]
            )


@inlined
def pack(
    data: Any, start: int, count: int, scale: Array, shift: Array, tile: Array, pitch: int
) -> int:
    """Fill `tile` with rows of `sqrt(W) Z`, then zeros to a whole register; return how many."""
    x, y, weights, low, places = data
    features, columns = x.shape[1], 1 + len(scale)
    if len(places):
        _pack_places(places, start, count, scale, shift, tile[pitch:], pitch)
    else:
        pack_columns(x, start, count, scale, shift, tile[pitch:], pitch)
    targets = tile[(1 + features) * pitch :]
    pack_columns(y, start, count, scale[features:], shift[features:], targets, pitch)
    if len(low):
        for column in range(features):
            values, lows = tile[(1 + column) * pitch :], low[start:, column]
            for row in range(count):
                values[row] += lows[row] * scale[column]
    if len(weights):
        here = weights[start:]
        for row in range(count):
            tile[row] = np.sqrt(here[row])
        for column in range(1, columns):
            for row in range(0, count, simd.lanes(tile)):
                at = column * pitch + row
                simd.store(tile, at, simd.load(tile, at) * simd.load(tile, row))
    else:
        for row in range(0, count, simd.lanes(tile)):
            simd.store(tile, row, simd.splat(tile, 1.0))
    padded = count + -count % simd.lanes(tile)
    for row in range(count, padded):
        for column in range(columns):
            tile[column * pitch + row] = 0.0
    return padded


@inlined
def read_weights(weights: Array, start: int, count: int, out: Array) -> None:
    """Rows past `count` get none."""
    for row in range(len(out)):
        out[row] = 0.0 if row >= count else weights[start + row] if len(weights) else 1.0


@callable_from_numba
def without_weights(data: Any) -> Any:
    """And without the low parts."""
    return data[0], data[1], data[2][:0], data[3][:0], data[4]


@inlined
def rows_of_part(data: Any, part: int, parts: int) -> tuple[int, int]:
    return len(data[0]) * part // parts, len(data[0]) * (part + 1) // parts
