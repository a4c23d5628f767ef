"""Writing the standardised copy that the iterative solvers work on.

`numbers` holds each column's scale, shift, offset and gain, those of the ones first. Columns
before `skipped` are left out.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.designs import STREAMS
from linbench.backends.numba_backend.packing import aligned_zeros, pack

# Rows by which fetching runs ahead of a shuffled walk.
_AHEAD = 12


def in_groups(
    data: Any, numbers: Array, skipped: int, out: Array, height: int, parts: int, first: int,
    last: int,
) -> None:  # fmt: skip
    """`out` is streams by groups by columns by rows, and groups go to the streams in turn.

    It has one group of all the rows, or else `STREAMS` streams.
    """
    rows, columns, pitch, group_rows = len(data[0]), numbers.shape[1], height + 8, out.shape[3]
    scale, shift, tiles = numbers[0, 1:], numbers[1, 1:], -(-rows // height)
    offset, gain, tile = (
        numbers[2, skipped:],
        numbers[3, skipped:],
        aligned_zeros(columns * pitch, scale),
    )
    stream, size = out.strides[0] // out.itemsize, out.shape[2] * group_rows
    for start in range(tiles * first // parts * height, tiles * last // parts * height, height):
        padded = pack(data, start, min(height, rows - start), scale, shift, tile, pitch)
        group, slot = divmod(start, group_rows)
        for top in range(0, padded, group_rows):
            to = group % STREAMS * stream + group // STREAMS * size + slot - top
            for column in range(columns - skipped):
                less, factor = simd.splat(tile, -offset[column]), simd.splat(tile, gain[column])
                for row in range(top, min(top + group_rows, padded), simd.DOUBLES):
                    z = simd.load(tile, (column + skipped) * pitch + row)
                    z = simd.fma(less, simd.load(tile, row), z) * factor
                    simd.store(out, to + column * group_rows + row, z)
            group += 1


def shuffled(
    data: Any, numbers: Array, skipped: int, out: Array, order: Array, parts: int, first: int,
    last: int,
) -> None:  # fmt: skip
    """`out` is rows by columns, the rows in `order`."""
    x, y, weights, low, _ = data
    features, down = x.shape[1], x.strides[0] // x.itemsize
    scale, shift, offset, gain = numbers[0, 1:], numbers[1, 1:], numbers[2, 1:], numbers[3, 1:]
    for position in range(len(x) * first // parts, len(x) * last // parts):
        row, upcoming = order[position], order[min(position + _AHEAD, len(x) - 1)]
        simd.prefetch(y, upcoming * (y.strides[0] // y.itemsize))
        for column in range(0, min(features, 128) + 7, 8):
            simd.prefetch(
                x, upcoming * down + min(column, features - 1) * (x.strides[1] // x.itemsize)
            )
        root = np.sqrt(weights[row]) if len(weights) else 1.0
        out[position, 0] = root * numbers[3, 0]
        values, to = x[row], out[position, 1 - skipped :]
        for column in range(features):
            z = values[column] * scale[column] - shift[column]
            if len(low):
                z += low[row, column] * scale[column]
            to[column] = (z - offset[column]) * (gain[column] * root)
        to[features] = (y[row, 0] * scale[-1] - shift[-1] - offset[-1]) * (gain[-1] * root)
