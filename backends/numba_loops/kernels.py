"""The loops over rows. `cached` stands in for `cache=True`, which misses edits to other files."""

from numba import njit, prange

from linbench.backends.data import Array
from linbench.backends.numba_backend.compiling import cached

# Lets sums be vectorised. `fastmath=True` would also assume that nothing is NaN.
REORDER = {"reassoc", "contract"}


@cached
@njit(nogil=True)
def standardise(x: Array, y: Array, numbers: Array, out_x: Array, out_y: Array) -> None:
    """`numbers` holds each column's scale, shift, offset and gain, the target's last.

    `out_x` starts with a column of ones if it has room for one.
    """
    scale, shift, offset, gain = numbers[0], numbers[1], numbers[2], numbers[3]
    for row in range(len(y)):
        out_x[row, 0] = 1.0
        slopes = out_x[row, out_x.shape[1] - x.shape[1] :]
        for column in range(x.shape[1]):
            value = x[row, column] * scale[column] - shift[column]
            slopes[column] = (value - offset[column]) * gain[column]
        out_y[row] = (y[row] * scale[-1] - shift[-1] - offset[-1]) * gain[-1]


@cached
@njit(nogil=True, parallel=True)
def standardise_chunks(
    x: Array, y: Array, numbers: Array, out_x: Array, out_y: Array, chunks: int
) -> None:
    for chunk in prange(chunks):
        start, stop = len(y) * chunk // chunks, len(y) * (chunk + 1) // chunks
        standardise(x[start:stop], y[start:stop], numbers, out_x[start:stop], out_y[start:stop])


@njit(fastmath=REORDER)
def sum_rows(x: Array, y: Array, theta: Array, sums: Array) -> float:
    """Set `sums` to `x' (x theta - y)`, and return the squared error."""
    for column in range(len(theta)):
        sums[column] = 0.0
    squares = 0.0
    for row in range(len(y)):
        residual = -y[row]
        for column in range(len(theta)):
            residual += x[row, column] * theta[column]
        for column in range(len(theta)):
            sums[column] += residual * x[row, column]
        squares += residual * residual
    return squares


@njit(parallel=True)
def sum_chunks(x: Array, y: Array, theta: Array, sums: Array) -> None:
    """`sum_rows` for each chunk of rows into its own row of `sums`, the squared error last."""
    rows, chunks = len(y), len(sums)
    for chunk in prange(chunks):
        start, stop = rows * chunk // chunks, rows * (chunk + 1) // chunks
        sums[chunk, -1] = sum_rows(x[start:stop], y[start:stop], theta, sums[chunk])
