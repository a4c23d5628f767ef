"""Reading the caller's rows, in any memory order, into framed tiles that stay in cache.

A tile holds some rows of Z, column by column, `pitch` elements apart.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import callable_from_numba, inlined


@callable_from_numba
def aligned_zeros(size: int, like: Array) -> Array:
    """Starting on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16, like.dtype)
    start = (64 - np.intp(spare.ctypes.data) % 64) % 64 // like.itemsize
    return spare[start : start + size]


@inlined
def _copy_quads(
    source: Array, at: int, step: int, tile: Array, to: int, count: int, scale: float, shift: float
) -> None:
    scales, shifts = simd.splat_quad(scale), simd.splat_quad(-shift)
    for row in range(0, count, 4):
        quad = simd.load_quad(source, at + row * step, step)
        simd.store(tile, to + row, simd.fma(quad, scales, shifts))


@inlined
def pack_columns(
    source: Array, start: int, count: int, scale: Array, shift: Array, tile: Array, pitch: int
) -> None:
    """Frame `count` rows of `source` into the first columns of `tile`."""
    down, across = source.strides[0] // source.itemsize, source.strides[1] // source.itemsize
    columns, quads = source.shape[1], count - count % 4
    # Long rows are read a few at a time, so that their cache lines are used up before they go.
    strip = max(quads, 1) if down == 1 or columns <= 8 else 64 if columns <= 32 else 16
    for top in range(0, quads, strip):
        height = min(strip, quads - top)
        for column in range(columns):
            at, to = (start + top) * down + column * across, column * pitch + top
            if down == 1:
                _copy_quads(source, at, 1, tile, to, height, scale[column], shift[column])
            else:
                _copy_quads(source, at, down, tile, to, height, scale[column], shift[column])
    for row in range(quads, count):
        for column in range(columns):
            tile[column * pitch + row] = source[start + row, column] * scale[column] - shift[column]


@inlined
def pack(
    data: Any, start: int, count: int, scale: Array, shift: Array, tile: Array, pitch: int
) -> int:
    """Fill `tile` with rows of `sqrt(W) Z`, then zeros to a whole register; return how many."""
    x, y, weights, low = data
    features, columns = x.shape[1], 1 + len(scale)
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
