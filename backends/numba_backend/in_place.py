"""The gradient and the loss from the caller's own rows, which spares large data its copy.

Only each column's centre is taken from the rows, so that large offsets cost no digits. The rest of
the standardising is done to theta before the pass, and to the sums after it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Array, Data, Layout
from linbench.backends.numba_backend import simd, unrolled
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.designs import RUN, STREAMS, Whole
from linbench.backends.numba_backend.unrolled import Four

# Less data stays in the cache, where a copy's epochs are quicker and soon repay it.
LEAST_BYTES = 2**22
# Up to this length, turning rows into columns beats summing across a register.
_SHORT_ROW_BYTES = 144
# The processor cannot fetch ahead in more columns than this.
_MOST_STREAMS = 14
# Elements for four registers of each of few columns.
_SPARE = simd.REGISTER_BYTES * _SHORT_ROW_BYTES // 4


class Share(NamedTuple):
    """A row's error is `bias + slopes . (row - centres)`, the target last among its columns."""

    first: int
    last: int
    bias: float
    slopes: Array
    running: Array  # zeros, which the kernel must leave as such
    spare: Array
    sums: Array  # of the weighted errors times: each centred feature, one, and the error


@inlined
def spare_room(features: int) -> int:
    """Elements that each thread needs beyond its running sums: a whole number of cache lines."""
    return (features // 16 + 2) * 16 + _SPARE


@inlined
def _share_of(design: Whole, theta: Array, share: int) -> Share:
    features, partial, numbers = design.x.shape[1], design.partial[share], design.numbers
    slopes, bias = partial[-spare_room(features) :], 0.0
    for column in range(features + 1):
        slope = theta[design.ones + column] if column < features else -1.0
        slopes[column] = slope * numbers[1, column]
        bias -= numbers[0, column] * slopes[column]
    if design.ones:
        bias += theta[0]
    first, last = design.rows * share // design.threads, design.rows * (share + 1) // design.threads
    return Share(first, last, bias, slopes, partial, partial[-_SPARE:], design.sums[share])


@inlined
def _finish(design: Whole, share: Share, done: int) -> None:
    """Add the rows from `done` on, which fill no register, and standardise the sums."""
    x, centres, slopes, sums = design.x, design.centres, share.slopes, share.sums
    features, numbers = x.shape[1], design.numbers
    for row in range(done, share.last):
        error = share.bias + slopes[features] * (design.y[row] - centres[features])
        for column in range(features):
            error += slopes[column] * (x[row, column] - centres[column])
        weighted = error * design.weights[row] if len(design.weights) else error
        for column in range(features):
            sums[column] += weighted * (x[row, column] - centres[column])
        sums[features] += weighted
        sums[features + 1] += weighted * error
    errors, squares, factor = sums[features], sums[features + 1], numbers[2, 0]
    sums[features + 1] = 0.0
    for column in range(features - 1, -1, -1):
        centred = sums[column] - numbers[0, column] * errors
        sums[design.ones + column] = centred * numbers[1, column] * factor
    if design.ones:
        sums[0] = errors * factor
    sums[design.ones + features] = squares * factor


@inlined
def sum_long_rows(design: Whole, theta: Array, number: int) -> None:
    """A row from each stream at a time. A row's last register overlaps the one before it."""
    share, x, centres = _share_of(design, theta, number), design.x, design.centres
    first, _, bias, slopes, running, _, sums = share
    features, width, zero = x.shape[1], simd.lanes(x), simd.splat(x, 0.0)
    count, down = (share.last - first) // STREAMS, x.strides[0] // x.itemsize
    step, final = count * down, features - width
    whole = (features - 1) // width * width  # the columns before the last register's own
    target_slope, biases = simd.splat_quad(slopes[features]), simd.splat_quad(bias)
    target_centre = simd.splat_quad(centres[features])
    for lane in range(width):
        share.spare[lane] = slopes[final + lane] if final + lane >= whole else 0.0
    final_slopes, final_centres = simd.load(share.spare, 0), simd.load(centres, final)
    factors = zero, zero, zero, zero
    # Each turn forms these rows' errors and the last rows' gradient, so reading never pauses.
    for start in range(0, count + 1, RUN):
        errors = squares = simd.splat_quad(0.0)
        final_sums = zero
        for turn in range(start, min(start + RUN, count + 1)):
            row = first + min(turn, count - 1)
            here, before = row * down, (first + max(turn - 1, 0)) * down
            dots = zero, zero, zero, zero
            for column in range(0, whole, width):
                centre = simd.load(centres, column)
                unrolled.prefetch(x, here + column, step)
                z = unrolled.less(unrolled.load(x, here + column, step), centre)
                dots = unrolled.add_scaled(dots, simd.load(slopes, column), z)
                z = unrolled.less(unrolled.load(x, before + column, step), centre)
                simd.store(
                    running, column, simd.load(running, column) + unrolled.products(z, factors)
                )
            z = unrolled.less(unrolled.load(x, here + final, step), final_centres)
            dots = unrolled.add_scaled(dots, final_slopes, z)
            z = unrolled.less(unrolled.load(x, before + final, step), final_centres)
            final_sums = final_sums + unrolled.products(z, factors)
            if turn < count:
                targets = simd.gather_quad(design.y, row, count) - target_centre
                error = simd.fma(targets, target_slope, biases)
                weighted = error = error + simd.totals(dots[0], dots[1], dots[2], dots[3])
                if len(design.weights):
                    weighted = error * simd.gather_quad(design.weights, row, count)
                errors, squares = errors + weighted, simd.fma(weighted, error, squares)
                factors = simd.splat_each(x, weighted)
        simd.store(running, whole, final_sums)
        for column in range(features):
            sums[column] += running[column if column < whole else column + whole - final]
        for column in range(0, features, width):
            simd.store(running, column, zero)
        sums[features] += simd.total(errors)
        sums[features + 1] += simd.total(squares)
    _finish(design, share, first + STREAMS * count)


@inlined
def _trade(x: Array, share: Share, column: Any, z: Four, weighted: Four, error: Four) -> Four:
    """Add the gradient of this column's last values, keep `z` instead, and add it to `error`."""
    kept, running, width = share.spare, share.running, simd.lanes(x)
    at, to = np.intp(column) * width, 4 * np.intp(column) * width
    gained = unrolled.products(unrolled.load(kept, to, width), weighted)
    simd.store(running, at, simd.load(running, at) + gained)
    unrolled.store(kept, to, width, z)
    return unrolled.add_scaled(error, simd.splat(x, share.slopes[column]), z)


@inlined
def sum_few_columns(design: Whole, theta: Array, number: int) -> None:
    """Four registers' worth of rows at a time, column by column, in either memory order."""
    share, x, centres = _share_of(design, theta, number), design.x, design.centres
    first, _, _, slopes, running, _, sums = share
    features, width, zero = x.shape[1], simd.lanes(x), simd.splat(x, 0.0)
    down, across = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    turns, bias = (share.last - first) // (4 * width), simd.splat(x, share.bias)
    # Several columns are streams already. Otherwise rows are read from four places.
    advance, apart = (4 * width, width) if down == 1 and features > 2 else (width, turns * width)
    target_slope, target_centre = simd.splat(x, slopes[features]), simd.splat(x, centres[features])
    weighted, step = (zero, zero, zero, zero), apart * down
    for start in range(0, turns + 1 if turns else 0, RUN):
        errors = squares = zero
        for turn in range(start, min(start + RUN, turns + 1)):
            row = first + min(turn, turns - 1) * advance
            targets = unrolled.less(unrolled.load(design.y, row, apart), target_centre)
            error = unrolled.add_scaled((bias, bias, bias, bias), target_slope, targets)
            if down == 1:
                for column in range(features):
                    z = unrolled.load(x, row + column * across, apart)
                    z = unrolled.less(z, simd.splat(x, centres[column]))
                    error = _trade(x, share, column, z, weighted, error)
            else:
                for pair in range(0, features, 2):
                    # An odd last column is read with the one before it.
                    at = row * down + min(pair, features - 2)
                    a = simd.load_column_pair(x, at, down)
                    b = simd.load_column_pair(x, at + step, down)
                    c = simd.load_column_pair(x, at + 2 * step, down)
                    d = simd.load_column_pair(x, at + 3 * step, down)
                    left, right = np.uintp(pair), np.uintp(min(pair + 1, features - 1))
                    if left < right:
                        z = unrolled.less((a[0], b[0], c[0], d[0]), simd.splat(x, centres[left]))
                        error = _trade(x, share, left, z, weighted, error)
                    z = unrolled.less((a[1], b[1], c[1], d[1]), simd.splat(x, centres[right]))
                    error = _trade(x, share, right, z, weighted, error)
            if turn < turns:
                weighted = error
                if len(design.weights):
                    weighted = unrolled.times(error, unrolled.load(design.weights, row, apart))
                errors = errors + unrolled.add_up(weighted)
                squares = squares + unrolled.products(weighted, error)
        for column in range(features):
            sums[column] += simd.total(simd.load(running, column * width))
            simd.store(running, column * width, zero)
        sums[features] += simd.total(errors)
        sums[features + 1] += simd.total(squares)
    _finish(design, share, first + 4 * width * turns)


def kernel_for(data: Data, layout: Layout) -> Callable[..., None] | None:
    """The kernel that reads this data where it lies, if it is not better copied."""
    x, size = data.x, data.x.itemsize
    if x.nbytes < LEAST_BYTES or data.low is not None:
        return None
    if not (x.dtype == data.y.dtype == layout.dtype and x.flags.aligned):
        return None
    # Unscaled, values or weights beyond this could take the sums or the slopes out of range.
    sizes = np.log2(np.append(layout.frame.scale, layout.root_weight**2))
    if not np.abs(sizes).max() <= np.finfo(x.dtype).maxexp / 8:
        return None
    if x.strides[0] == size:
        return sum_few_columns if x.shape[1] <= _MOST_STREAMS else None
    if x.strides[1] != size or x.shape[1] == 1:
        return None
    return sum_few_columns if x.shape[1] * size <= _SHORT_ROW_BYTES else sum_long_rows
