"""The direct solver's passes over the caller's rows.

Each takes the parts `first` to `last` of the rows and sums each part on its own. So rounding
does not build up, and the result does not depend on the number of threads.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from linbench.backends import extended
from linbench.backends.data import Array, Pair
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import INLINED, inlined
from linbench.backends.numba_backend.packing import aligned_zeros, pack, pack_columns

# The Gram matrix is summed in blocks of 4 by 3, which with their operands fill 16 registers.
GRAM_PADDING = 4
# This much of a tile stays in the second-level cache while the rest streams past it.
_PANEL_BYTES = 192 * 1024

for _function in extended.two_sum, extended.add, extended.multiply:
    inlined(_function)


@overload(extended.two_product, jit_options=INLINED, strict=False)
def _two_product(a: Any, b: Any) -> Any:
    def fused(a: Any, b: Any) -> Pair:
        product = a * b
        return product, simd.product_error(a, b, product)

    def scalar(a: Any, b: Any) -> Pair:
        a, b = simd.splat_quad(a), simd.splat_quad(b)
        return simd.first_lane(a * b), simd.first_lane(simd.product_error(a, b, a * b))

    return fused if isinstance(a, simd.Vector) else scalar


@inlined
def _add_totals(gram: Array, at: int, a: Any, b: Any, c: Any, d: Any) -> None:
    simd.store(gram, at, simd.load_quad(gram, at, 1) + simd.totals(a, b, c, d))


@inlined
def _gram_block(tile: Array, pitch: int, rows: int, i: int, j: int, gram: Array) -> None:
    """Add the products of columns i..i+3 with columns j..j+2 to `gram[j:, i:]`."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = simd.splat(tile, 0.0)
    left, right = i * pitch, j * pitch
    for row in range(0, rows, simd.lanes(tile)):
        a = simd.load(tile, right + row)
        b = simd.load(tile, right + pitch + row)
        c = simd.load(tile, right + 2 * pitch + row)
        z = simd.load(tile, left + row)
        a0, b0, c0 = simd.fma(a, z, a0), simd.fma(b, z, b0), simd.fma(c, z, c0)
        z = simd.load(tile, left + pitch + row)
        a1, b1, c1 = simd.fma(a, z, a1), simd.fma(b, z, b1), simd.fma(c, z, c1)
        z = simd.load(tile, left + 2 * pitch + row)
        a2, b2, c2 = simd.fma(a, z, a2), simd.fma(b, z, b2), simd.fma(c, z, c2)
        z = simd.load(tile, left + 3 * pitch + row)
        a3, b3, c3 = simd.fma(a, z, a3), simd.fma(b, z, b3), simd.fma(c, z, c3)
    width = gram.shape[1]
    _add_totals(gram, j * width + i, a0, a1, a2, a3)
    _add_totals(gram, (j + 1) * width + i, b0, b1, b2, b3)
    _add_totals(gram, (j + 2) * width + i, c0, c1, c2, c3)


@inlined
def _rows_of_part(data: Any, part: int, parts: int) -> tuple[int, int]:
    return len(data[0]) * part // parts, len(data[0]) * (part + 1) // parts


def gram_parts(
    data: Any, scale: Array, shift: Array, like: Array, height: int, grams: Array, first: int,
    last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z`, below the diagonal at least, with products in `like`'s precision."""
    columns, pitch = len(scale) + 1, height + 64 // like.itemsize
    tile = aligned_zeros((columns + GRAM_PADDING) * pitch, like)
    panel = _PANEL_BYTES // (4 * pitch * like.itemsize) * 4
    for part in range(first, last):
        gram = grams[part]
        top, bottom = _rows_of_part(data, part, len(grams))
        for start in range(top, bottom, height):
            count = min(height, bottom - start)
            rows = pack(data, start, count, scale, shift, tile, pitch)
            for panel_start in range(0, columns, panel):
                for j in range(1 + max(panel_start - 1, 0) // 3 * 3, columns, 3):
                    for i in range(panel_start, min(panel_start + panel, j + 3, columns), 4):
                        _gram_block(tile, pitch, rows, i, j, gram)
            gram[0, 0] += _dot(tile, 0, tile, rows) if len(data[2]) else count


@inlined
def _dot(tile: Array, at: int, other: Array, rows: int) -> float:
    a = b = simd.splat(tile, 0.0)
    for row in range(0, rows, simd.lanes(tile)):
        a, b = b, simd.fma(simd.load(tile, at + row), simd.load(other, row), a)
    return simd.total(a + b)


def product_parts(
    data: Any, scale: Array, shift: Array, vector: Array, height: int, sums: Array, first: int,
    last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z vector[0]` in float64, into `sums[part, 0]`."""
    columns, pitch = len(scale) + 1, height + 8
    tile, residual = aligned_zeros(columns * pitch, scale), aligned_zeros(pitch, scale)
    for part in range(first, last):
        top, bottom = _rows_of_part(data, part, len(sums))
        for start in range(top, bottom, height):
            rows = pack(data, start, min(height, bottom - start), scale, shift, tile, pitch)
            for row in range(0, rows, simd.lanes(tile)):
                simd.store(residual, row, simd.splat(tile, 0.0))
            for column in range(columns):
                factor = simd.splat(tile, vector[0, column])
                for row in range(0, rows, simd.lanes(tile)):
                    z = simd.load(tile, column * pitch + row)
                    simd.store(residual, row, simd.fma(z, factor, simd.load(residual, row)))
            for column in range(columns):
                sums[part, 0, column] += _dot(tile, column * pitch, residual, rows)


@inlined
def _exact_rows(
    tile: Array, lows: Array, row: int, pitch: int, shifts: Array, vector: Array, weight: Any,
    sums: Array,
) -> None:  # fmt: skip
    """Add one register's worth of rows to `sums`, in double-double arithmetic."""
    columns, width, zero = len(shifts), simd.lanes(tile), simd.splat(tile, 0.0)
    residual = zero, zero
    for column in range(columns):
        at = column * pitch + row
        high, low = extended.two_sum(simd.load(tile, at), simd.splat(tile, -shifts[column]))
        z = high, low + simd.load(lows, at)
        simd.store(tile, at, z[0])
        simd.store(lows, at, z[1])
        factor = simd.splat(tile, vector[0, column]), simd.splat(tile, vector[1, column])
        residual = extended.add(residual, extended.multiply(z, factor))
    residual = extended.multiply(extended.two_sum(residual[0], residual[1]), (weight, zero))
    for column in range(columns):
        at, to = column * pitch + row, 2 * column * width
        term = extended.multiply((simd.load(tile, at), simd.load(lows, at)), residual)
        high, low = extended.add((simd.load(sums, to), simd.load(sums, to + width)), term)
        simd.store(sums, to, high)
        simd.store(sums, to + width, low)
        simd.store(lows, at, zero)


def exact_product_parts(
    data: Any, scale: Array, shift: Array, vector: Array, height: int, sums: Array, first: int,
    last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z vector` as a pair, into `sums[part]`."""
    x, y, weights, low = data
    columns, pitch, width = len(scale) + 1, height + 8, simd.lanes(scale)
    tile, lows = aligned_zeros(columns * pitch, scale), aligned_zeros(columns * pitch, scale)
    shifts, unshifted = np.zeros(columns), np.zeros(columns)
    for column in range(1, columns):
        shifts[column] = shift[column - 1]
    # The shift, the low parts and the weights are applied later, with nothing rounded away.
    bare, row_weights = (x, y, weights[:0], low[:0]), np.zeros(pitch)
    for part in range(first, last):
        lane_sums = aligned_zeros(2 * columns * width, scale)
        top, bottom = _rows_of_part(data, part, len(sums))
        for start in range(top, bottom, height):
            count = min(height, bottom - start)
            rows = pack(bare, start, count, scale, unshifted, tile, pitch)
            if len(low):
                pack_columns(low, start, count, scale, unshifted, lows[pitch:], pitch)
            for row in range(rows):
                row_weights[row] = (
                    weights[start + row] if len(weights) and row < count else tile[row]
                )
            for row in range(0, rows, width):
                weight = simd.load(row_weights, row)
                _exact_rows(tile, lows, row, pitch, shifts, vector, weight, lane_sums)
        for column in range(columns):
            pair = 0.0, 0.0
            for at in range(2 * column * width, (2 * column + 1) * width):
                pair = extended.add(pair, (lane_sums[at], lane_sums[at + width]))
            sums[part, 0, column], sums[part, 1, column] = extended.two_sum(pair[0], pair[1])


def arrange_parts(
    data: Any, numbers: Array, order: Array, skipped: int, out: Array, parts: int, first: int,
    last: int,
) -> None:  # fmt: skip
    """Write the standardised columns from `skipped` on to `out`: groups by columns by rows.

    `numbers` holds each column's scale, shift, offset and gain, those of the ones first.
    """
    x, y, weights, low = data
    features, height = x.shape[1], out.shape[2]
    scale, shift, offset, gain = numbers[0], numbers[1], numbers[2], numbers[3]
    top, bottom = len(x) * first // parts, len(x) * last // parts
    group, slot = top // height, top % height
    for position in range(top, bottom):
        row = order[position] if len(order) else position
        if position + 8 < len(order):
            simd.prefetch(x, order[position + 8] * (x.strides[0] // x.itemsize))
            simd.prefetch(y, order[position + 8] * (y.strides[0] // y.itemsize))
        root = np.sqrt(weights[row]) if len(weights) else 1.0
        if skipped == 0:
            out[group, 0, slot] = root * gain[0]
        for column in range(1, features + 1):
            z = x[row, column - 1] * scale[column] - shift[column]
            if len(low):
                z += low[row, column - 1] * scale[column]
            out[group, column - skipped, slot] = (z - offset[column]) * (gain[column] * root)
        z = y[row, 0] * scale[-1] - shift[-1]
        out[group, features + 1 - skipped, slot] = (z - offset[-1]) * (gain[-1] * root)
        slot += 1
        if slot == height:
            group, slot = group + 1, 0


def gather_gram(grams: Array, columns: int) -> Array:
    """The whole symmetric matrix from the parts' lower triangles, added with compensation."""
    gram, errors = np.zeros((columns, columns)), np.zeros(columns)
    for j in range(columns):
        for part in range(len(grams)):
            for i in range(j + 1):
                gram[j, i], error = extended.two_sum(gram[j, i], grams[part, j, i])
                errors[i] += error
        for i in range(j + 1):
            gram[i, j] = gram[j, i] = gram[j, i] + errors[i]
            errors[i] = 0.0
    return gram
