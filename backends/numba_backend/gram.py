"""The Gram matrix of the caller's rows, in blocks of a few columns by a few."""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import simd, unrolled
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.fetching import fetch
from linbench.backends.numba_backend.packing import aligned_zeros, pack, rows_of_part
from linbench.backends.numerics import double_double

BLOCK = 4
# Up to this width memory sets the pace. Tiles are then short, so that reading never pauses for
# long, and a block's sums stay whole registers from one tile to the next.
NARROW = 24
_TILES_IN_REGISTERS = 32
# The side of a square that is mirrored while in cache.
_PIECE = 64
# Sixteen registers have room for a block of four by three.
STEP = 3 if simd.REGISTER_BYTES < 64 else 4
# This much of a tile stays in the second-level cache while the rest streams past it.
_PANEL_BYTES = 6 * 1024 * simd.REGISTER_BYTES


@inlined
def _add_totals(gram: Array, at: int, sums: Any) -> None:
    simd.store(gram, at, simd.load_quad(gram, at) + simd.totals(sums[0], sums[1], sums[2], sums[3]))


@inlined
def _keep(sums: Any, at: int, gram: Array, registers: Array) -> None:
    if len(registers):
        width = simd.lanes(registers)
        kept = unrolled.load(registers, at * width, width)
        simd.store(registers, at * width, kept[0] + sums[0])
        simd.store(registers, (at + 1) * width, kept[1] + sums[1])
        simd.store(registers, (at + 2) * width, kept[2] + sums[2])
        simd.store(registers, (at + 3) * width, kept[3] + sums[3])
    else:
        _add_totals(gram, at, sums)


@inlined
def _block(
    tile: Array, pitch: int, rows: int, i: int, j: int, gram: Array, registers: Array
) -> None:
    """Add the products of four columns from `i` with `STEP` from `j` to `gram[j:, i:]`."""
    zero, width = simd.splat(tile, 0.0), gram.shape[1]
    a = b = c = d = zero, zero, zero, zero
    for ahead in range(STEP):
        simd.prefetch(gram, (j + ahead) * width + i + BLOCK - 1)
    for row in range(0, rows, simd.lanes(tile)):
        # With three to a step the fourth of each is never kept, and the compiler drops it.
        right, at = unrolled.load(tile, j * pitch + row, pitch), i * pitch + row
        a = unrolled.add_scaled(a, simd.load(tile, at), right)
        b = unrolled.add_scaled(b, simd.load(tile, at + pitch), right)
        c = unrolled.add_scaled(c, simd.load(tile, at + 2 * pitch), right)
        d = unrolled.add_scaled(d, simd.load(tile, at + 3 * pitch), right)
    _keep((a[0], b[0], c[0], d[0]), j * width + i, gram, registers)
    _keep((a[1], b[1], c[1], d[1]), (j + 1) * width + i, gram, registers)
    _keep((a[2], b[2], c[2], d[2]), (j + 2) * width + i, gram, registers)
    if STEP == 4:
        _keep((a[3], b[3], c[3], d[3]), (j + 3) * width + i, gram, registers)


@inlined
def _diagonal_block(
    tile: Array, pitch: int, rows: int, i: int, gram: Array, registers: Array
) -> None:
    zero, width = simd.splat(tile, 0.0), gram.shape[1]
    a0 = b0 = b1 = c0 = c1 = c2 = zero
    last = zero, zero, zero, zero
    for row in range(0, rows, simd.lanes(tile)):
        a, b, c, d = four = unrolled.load(tile, i * pitch + row, pitch)
        a0, b0, b1 = simd.fma(a, a, a0), simd.fma(b, a, b0), simd.fma(b, b, b1)
        c0, c1, c2 = simd.fma(c, a, c0), simd.fma(c, b, c1), simd.fma(c, c, c2)
        last = unrolled.add_scaled(last, d, four)
    _keep((a0, zero, zero, zero), i * width + i, gram, registers)
    _keep((b0, b1, zero, zero), (i + 1) * width + i, gram, registers)
    _keep((c0, c1, c2, zero), (i + 2) * width + i, gram, registers)
    _keep(last, (i + 3) * width + i, gram, registers)


@inlined
def _empty_registers(registers: Array, gram: Array) -> None:
    lanes = simd.lanes(registers)
    for at in range(0, len(registers), BLOCK * lanes):
        _add_totals(gram, at // lanes, unrolled.load(registers, at, lanes))
    for at in range(len(registers)):
        registers[at] = 0.0


def gram_parts(
    data: Any, scale: Array, shift: Array, like: Array, height: int, bursts: Any, grams: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Each part's `Z' W Z`, below the diagonal, with products in `like`'s precision."""
    columns, pitch = len(scale) + 1, height + 64 // like.itemsize
    _, padded, width = grams.shape
    tile = aligned_zeros((padded + 1) * pitch, like)
    registers = aligned_zeros(padded * width * simd.lanes(like) * (width <= NARROW), like)
    panel = _PANEL_BYTES // (BLOCK * STEP * pitch * like.itemsize) * BLOCK * STEP
    each = len(bursts) * 2 * BLOCK * STEP // (columns * (columns + STEP)) + 1
    for part in range(first, last):
        gram = grams[part]
        top, bottom = rows_of_part(data, part, len(grams))
        for index, start in enumerate(range(top, bottom, height)):
            rows = pack(data, start, min(height, bottom - start), scale, shift, tile, pitch)
            fetched = 0
            for low in range(0, columns, panel):
                high = min(low + panel, columns)
                for i in range(0, high, BLOCK):
                    if i >= low:
                        fetched = fetch(bursts, start, fetched, each)
                        _diagonal_block(tile, pitch, rows, i, gram, registers)
                    # Steps start from the diagonal, so a panel's last one may reach into the next.
                    below = i + BLOCK
                    for j in range(max(below, low + (below - low) % STEP), high, STEP):
                        fetched = fetch(bursts, start, fetched, each)
                        _block(tile, pitch, rows, i, j, gram, registers)
            if (index + 1) % _TILES_IN_REGISTERS == 0 or start + height >= bottom:
                _empty_registers(registers, gram)


@inlined
def _gather_piece(grams: Array, top: int, bottom: int, left: int, errors: Array) -> None:
    for j in range(top, bottom):
        total, count = grams[0, j, left:], min(_PIECE, j + 1 - left)
        for part in range(1, len(grams)):
            more = grams[part, j, left:]
            for i in range(count):
                total[i], error = double_double.two_sum(total[i], more[i])
                errors[i] += error
        for i in range(count):
            grams[0, left + i, j] = total[i] = total[i] + errors[i]
            errors[i] = 0.0


def gather_gram(grams: Array, columns: int) -> None:
    """Make `grams[0]` the whole symmetric matrix, adding the lower triangles with compensation."""
    errors = np.zeros(_PIECE)
    for top in range(0, columns, _PIECE):
        for left in range(0, top + 1, _PIECE):
            _gather_piece(grams, top, min(top + _PIECE, columns), left, errors)
