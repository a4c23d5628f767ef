"""The gradient and the loss in one pass over the standardised data, on one thread or several."""

from typing import Any, NamedTuple

from linbench.backends.data import Array
from linbench.backends.numba_backend import rounds, simd, unrolled
from linbench.backends.numba_backend.compiling import inlined

REGISTERS_PER_TILE = 4
# Sums move to float64 after this many tiles or rows, which keeps float32 accurate on any length.
_RUN = 256
# Fetching ahead only slows data that is already in the cache.
_AHEAD_BYTES, _CACHED_BYTES = 4096, 2**22


class Tiles(NamedTuple):
    """Groups of rows, each stored column by column with the target last.

    One more tile follows the data. Its target column marks the last real tile's real rows.
    """

    x: Array  # tiles by columns by rows
    rows: int
    ones: int  # 1 if theta starts with an intercept whose column is not stored
    threads: int
    partial: Array  # for each thread, running sums in the data's precision
    sums: Array  # for each thread, the float64 gradient and then the squared error
    point: Array  # where helper threads find the theta of this gradient
    board: rounds.Board = rounds.new_board(1)


class Batches(NamedTuple):
    x: Array  # rows by columns, then the target, then any padding
    rows: int
    batch_size: int
    threads: int
    partial: Array
    sums: Array
    point: Array
    board: rounds.Board = rounds.new_board(1)


@inlined
def _less_target(x: Array, at: int, bias: Any) -> Any:
    y = unrolled.load(x, at, simd.lanes(x))
    return bias - y[0], bias - y[1], bias - y[2], bias - y[3]


@inlined
def _prefetch_column(x: Array, at: int) -> None:
    if x.size * x.itemsize > _CACHED_BYTES:
        for byte in range(0, REGISTERS_PER_TILE * simd.REGISTER_BYTES, 64):
            simd.prefetch(x, at + (_AHEAD_BYTES + byte) // x.itemsize)


@inlined
def _sum_tiles(design: Tiles, theta: Array, thread: int, threads: int) -> None:
    x, ones, partial, sums = design.x, design.ones, design.partial[thread], design.sums[thread]
    features, width, tiles = x.shape[1] - 1, simd.lanes(x), len(x) - 1
    height, zero = REGISTERS_PER_TILE * width, simd.splat(x, 0.0)
    target, size = features * height, (features + 1) * height
    slopes, bias = theta[ones:], simd.splat(x, theta[0] if ones else 0.0)
    first, last = tiles * thread // threads, tiles * (thread + 1) // threads
    residual = _less_target(x, first * size + target, bias)
    for column in range(features):
        values = unrolled.load(x, first * size + column * height, width)
        residual = unrolled.add_scaled(residual, simd.splat(x, slopes[column]), values)
    for start in range(first, last, _RUN):
        errors = squares = zero
        for tile in range(start, min(start + _RUN, last)):
            at = tile * size
            if tile == tiles - 1:
                real = unrolled.load(x, at + size + target, width)
                r0, r1, r2, r3 = residual
                residual = r0 * real[0], r1 * real[1], r2 * real[2], r3 * real[3]
            errors = errors + ((residual[0] + residual[1]) + (residual[2] + residual[3]))
            squares = squares + unrolled.products(residual, residual)
            # The next tile's residual is formed in the same loop as this one's gradient, so
            # the stream from memory never pauses, however wide the rows.
            upcoming = _less_target(x, at + size + target, bias)
            _prefetch_column(x, at + size + target)
            for column in range(features):
                here = at + column * height
                slope = simd.splat(x, slopes[column])
                _prefetch_column(x, here + size)
                upcoming = unrolled.add_scaled(
                    upcoming, slope, unrolled.load(x, here + size, width)
                )
                gained = unrolled.products(unrolled.load(x, here, width), residual)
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
def _sum_batches(design: Batches, theta: Array, thread: int, threads: int) -> None:
    partial, sums = design.partial[thread], design.sums[thread]
    last = design.rows * (thread + 1) // threads
    for start in range(design.rows * thread // threads, last, _RUN):
        sums[len(theta)] += add_rows(design.x, start, min(start + _RUN, last), theta, 1.0, partial)
        for column in range(len(theta)):
            sums[column] += partial[column]
            partial[column] = 0.0


def _gradient_from(sum_share: Any) -> Any:
    def gradient(design: Any, theta: Array, out: Array) -> tuple[Array, float]:
        board, sums, size = design.board, design.sums, len(theta)
        number = 0
        if design.threads > 1:
            for column in range(size):
                design.point[column] = theta[column]
            number = rounds.begin(board)
        for share in range(design.threads):
            if share == 0 or rounds.claim(board, share, number):
                sum_share(design, theta, share, design.threads)
                if share:
                    rounds.finish(board, share, number)
        for share in range(1, design.threads):
            rounds.wait_for(board, share, number)
            for column in range(size + 1):
                sums[0, column] += sums[share, column]
                sums[share, column] = 0.0
        weight = 1.0 / design.rows
        for column in range(size):
            out[column], sums[0, column] = sums[0, column] * weight, 0.0
        loss, sums[0, size] = 0.5 * sums[0, size] * weight, 0.0
        return out, loss

    return gradient


def _helper_from(sum_share: Any) -> Any:
    def help_with_gradients(design: Any, share: int) -> None:
        number = rounds.after(design.board, 0)
        while number > 0:
            if rounds.claim(design.board, share, number):
                sum_share(design, design.point, share, design.threads)
                rounds.finish(design.board, share, number)
            number = rounds.after(design.board, number)

    return help_with_gradients


_SUMS: dict[type, Any] = {Tiles: _sum_tiles, Batches: _sum_batches}
GRADIENTS = {kind: _gradient_from(sum_share) for kind, sum_share in _SUMS.items()}
HELPERS = {kind: _helper_from(sum_share) for kind, sum_share in _SUMS.items()}
