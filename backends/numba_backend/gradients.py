"""The gradient and the loss in one pass over a standardised copy, on one thread or several.

A kernel takes the design, theta and a share, and leaves that share's sums in `design.sums`.
"""

from typing import Any

from linbench.backends.data import Array
from linbench.backends.numba_backend import rounds, simd, unrolled
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.designs import RUN, STREAMS, Batches, Handle, Whole


@inlined
def gradient(design: Whole | Handle | Batches, theta: Array, out: Array) -> tuple[Array, float]:
    sums, size = design.sums, len(theta)
    rounds.share_out(design, theta)
    for share in range(1, design.threads):
        for column in range(size + 1):
            sums[0, column] += sums[share, column]
            sums[share, column] = 0.0
    weight = 1.0 / design.rows
    for column in range(size):
        out[column], sums[0, column] = sums[0, column] * weight, 0.0
    loss, sums[0, size] = 0.5 * sums[0, size] * weight, 0.0
    return out, loss


@inlined
def sum_tiles(design: Whole, theta: Array, share: int) -> None:
    x, ones, partial, sums = design.x, design.ones, design.partial[share], design.sums[share]
    features, width, zero = len(theta) - ones, simd.lanes(x), simd.splat(x, 0.0)
    target, size, step = features * width, (features + 1) * width, x.shape[1]
    tiles = (design.rows - 1) // (STREAMS * width) + 1
    slopes, bias = theta[ones:], simd.splat(x, theta[0] if ones else 0.0)
    biases, minus_one = (bias, bias, bias, bias), simd.splat(x, -1.0)
    first, last = tiles * share // design.threads, tiles * (share + 1) // design.threads
    residual = unrolled.add_scaled(biases, minus_one, unrolled.load(x, first * size + target, step))
    for column in range(features):
        values = unrolled.load(x, first * size + column * width, step)
        residual = unrolled.add_scaled(residual, simd.splat(x, slopes[column]), values)
    for start in range(first, last, RUN):
        errors = squares = zero
        for tile in range(start, min(start + RUN, last)):
            at = tile * size
            targets = unrolled.load(x, at + size + target, step)
            if tile == tiles - 1:
                residual = unrolled.times(residual, targets)
            errors = errors + unrolled.add_up(residual)
            squares = squares + unrolled.products(residual, residual)
            # The next tile's residual is formed in the same loop as this one's gradient, so
            # the streams from memory never pause, however wide the rows.
            upcoming = unrolled.add_scaled(biases, minus_one, targets)
            for column in range(features):
                here, slope = at + column * width, simd.splat(x, slopes[column])
                upcoming = unrolled.add_scaled(upcoming, slope, unrolled.load(x, here + size, step))
                gained = unrolled.products(unrolled.load(x, here, step), residual)
                simd.store(partial, column * width, simd.load(partial, column * width) + gained)
            residual = upcoming
        for column in range(features):
            sums[column + ones] += simd.total(simd.load(partial, column * width))
            simd.store(partial, column * width, zero)
        if ones:
            sums[0] += simd.total(errors)
        sums[len(theta)] += simd.total(squares)


@inlined
def add_rows(x: Array, start: int, stop: int, theta: Array, weight: Any, out: Array) -> float:
    """Add `weight` times the rows' gradient sum to `out`; return their squared error.

    Whole registers run past the end of a row. There `theta` holds zeros, and `out` is not read.
    """
    size, width, zero, squares = len(theta), simd.lanes(x), simd.splat(x, 0.0), 0.0
    pitch = x.shape[1]
    reach = max((stop - start) * pitch, 512)
    for at in range(start * pitch, stop * pitch, pitch):
        a = b = c = d = zero
        for column in range(0, size, width):
            # Batches are walked in either direction, so each loop fetches in one.
            simd.prefetch(x, at + column - reach)
            a, b, c, d = b, c, d, simd.fma(simd.load(x, at + column), simd.load(theta, column), a)
        residual = simd.total((a + b) + (c + d)) - simd.first_lane(simd.load(x, at + size))
        squares += residual * residual
        factor = simd.splat(x, residual * weight)
        for column in range(0, size, width):
            simd.prefetch(x, at + column + reach)
            gained = simd.fma(simd.load(x, at + column), factor, simd.load(out, column))
            simd.store(out, column, gained)
    return squares


@inlined
def sum_batches(design: Batches, theta: Array, share: int) -> None:
    partial, sums = design.partial[share], design.sums[share]
    last = design.rows * (share + 1) // design.threads
    for start in range(design.rows * share // design.threads, last, RUN):
        sums[len(theta)] += add_rows(design.x, start, min(start + RUN, last), theta, 1.0, partial)
        for column in range(len(theta)):
            sums[column] += partial[column]
            partial[column] = 0.0
