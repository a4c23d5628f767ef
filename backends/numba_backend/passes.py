"""The direct solver's passes over the caller's rows.

Each takes the parts `first` to `last` of the rows and sums each part on its own. So rounding
does not build up, and the result does not depend on the number of threads.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from linbench.backends.data import Array, Pair
from linbench.backends.numba_backend import simd, unrolled
from linbench.backends.numba_backend.compiling import INLINED, inlined
from linbench.backends.numba_backend.fetching import fetch
from linbench.backends.numba_backend.packing import (
    aligned_zeros,
    pack,
    pack_columns,
    read_weights,
    rows_of_part,
    without_weights,
)
from linbench.backends.numerics import double_double

for _function in double_double.two_sum, double_double.add, double_double.multiply:
    inlined(_function)


@overload(double_double.two_product, jit_options=INLINED, strict=False)
def _two_product(a: Any, b: Any) -> Any:
    def fused(a: Any, b: Any) -> Pair:
        product = a * b
        return product, simd.product_error(a, b, product)

    def scalar(a: Any, b: Any) -> Pair:
        a, b = simd.splat_quad(a), simd.splat_quad(b)
        return simd.first_lane(a * b), simd.first_lane(simd.product_error(a, b, a * b))

    return fused if isinstance(a, simd.Vector) else scalar


def margin_parts(
    data: Any, scale: Array, shift: Array, height: int, sums: Array, first: int, last: int
) -> None:
    """Each part's share of `Backend.margins`, into `sums[part]`."""
    (parts, kinds, columns), pitch = sums.shape, height + 8
    tile = aligned_zeros(columns * pitch, scale)
    for part in range(first, last):
        top, bottom = rows_of_part(data, part, parts)
        for start in range(top, bottom, height):
            rows = pack(data, start, min(height, bottom - start), scale, shift, tile, pitch)
            for column in range(columns):
                for kind in range(kinds):
                    other = kind * column if kind < 2 else columns - kinds + kind
                    total = simd.splat(tile, 0.0)
                    for row in range(0, rows, simd.DOUBLES):
                        values = simd.load(tile, column * pitch + row)
                        total = simd.fma(values, simd.load(tile, other * pitch + row), total)
                    sums[part, kind, column] += simd.total(total)


def product_parts(
    data: Any, scale: Array, shift: Array, vector: Array, height: int, bursts: Any, sums: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z vector[0]` in float64, into `sums[part, 0]`."""
    columns, pitch, width = len(scale) + 1, height + 8, simd.DOUBLES
    tile, zero = aligned_zeros(columns * pitch, scale), simd.splat(scale, 0.0)
    for part in range(first, last):
        registers = aligned_zeros(columns * width, scale)
        top, bottom = rows_of_part(data, part, len(sums))
        for start in range(top, bottom, height):
            count = min(height, bottom - start)
            for row in range(pack(data, start, count, scale, shift, tile, pitch), height):
                for column in range(columns):
                    tile[column * pitch + row] = 0.0
            fetched = 0
            for row in range(0, count, 4 * width):
                residual = zero, zero, zero, zero
                for column in range(columns):
                    z = unrolled.load(tile, column * pitch + row, width)
                    residual = unrolled.add_scaled(residual, simd.splat(tile, vector[0, column]), z)
                for column in range(columns):
                    fetched = fetch(bursts, start, fetched, 1)
                    gained = unrolled.products(
                        unrolled.load(tile, column * pitch + row, width), residual
                    )
                    at = column * width
                    simd.store(registers, at, simd.load(registers, at) + gained)
        for column in range(columns):
            sums[part, 0, column] = simd.total(simd.load(registers, column * width))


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
        high, low = double_double.two_sum(simd.load(tile, at), simd.splat(tile, -shifts[column]))
        z = high, low + simd.load(lows, at)
        simd.store(tile, at, z[0])
        simd.store(lows, at, z[1])
        factor = simd.splat(tile, vector[0, column]), simd.splat(tile, vector[1, column])
        residual = double_double.add(residual, double_double.multiply(z, factor))
    residual = double_double.multiply(
        double_double.two_sum(residual[0], residual[1]), (weight, zero)
    )
    for column in range(columns):
        at, to = column * pitch + row, 2 * column * width
        term = double_double.multiply((simd.load(tile, at), simd.load(lows, at)), residual)
        high, low = double_double.add((simd.load(sums, to), simd.load(sums, to + width)), term)
        simd.store(sums, to, high)
        simd.store(sums, to + width, low)
        simd.store(lows, at, zero)


def exact_product_parts(
    data: Any, scale: Array, shift: Array, vector: Array, height: int, bursts: Any, sums: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z vector` as a pair, into `sums[part]`."""
    weights, low = data[2], data[3]
    columns, pitch, width = len(scale) + 1, height + 8, simd.lanes(scale)
    tile, lows = aligned_zeros(columns * pitch, scale), aligned_zeros(columns * pitch, scale)
    shifts, unshifted = np.zeros(columns), np.zeros(columns)
    for column in range(1, columns):
        shifts[column] = shift[column - 1]
    # The shift, the low parts and the weights are applied later, with nothing rounded away.
    bare, row_weights = without_weights(data), np.zeros(pitch)
    for part in range(first, last):
        lane_sums = aligned_zeros(2 * columns * width, scale)
        top, bottom = rows_of_part(data, part, len(sums))
        for start in range(top, bottom, height):
            count = min(height, bottom - start)
            rows = pack(bare, start, count, scale, unshifted, tile, pitch)
            if len(low):
                pack_columns(low, start, count, scale, unshifted, lows[pitch:], pitch)
            read_weights(weights, start, count, row_weights)
            fetched = 0
            for row in range(0, rows, width):
                fetched = fetch(bursts, start, fetched, columns * width // 32 + 1)
                weight = simd.load(row_weights, row)
                _exact_rows(tile, lows, row, pitch, shifts, vector, weight, lane_sums)
        for column in range(columns):
            pair = 0.0, 0.0
            for at in range(2 * column * width, (2 * column + 1) * width):
                pair = double_double.add(pair, (lane_sums[at], lane_sums[at + width]))
            sums[part, 0, column], sums[part, 1, column] = double_double.two_sum(pair[0], pair[1])
