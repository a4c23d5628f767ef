"""The kernels that the compiled driver calls, as `Ops` describes them. All work in place."""

from typing import NamedTuple

from linbench.backends.data import Array
from linbench.backends.numba_backend.compiling import inlined

# The control flow, and the loops over one vector or column, are plain in `numba` too.
from linbench.backends.numba_backend.ops import (  # noqa: F401
    branches,
    choose,
    clip,
    column_add,
    column_dot,
    composed,
    dot,
    once,
    put,
    repeat,
    residual,
    sweep,
    total,
    update,
)
from linbench.backends.numba_loops.kernels import sum_chunks, sum_rows

column_step, correlate = composed(column_add, column_dot)


class Rows(NamedTuple):
    x: Array  # rows by columns
    y: Array
    rows: int
    batch_size: int
    sums: Array  # a row for each thread, in float64 so that float32 stays accurate on any length


@inlined
def gradient(design: Rows, theta: Array, out: Array) -> tuple[Array, float]:
    sums = design.sums
    if len(sums) == 1:
        sums[0, -1] = sum_rows(design.x, design.y, theta, sums[0])
    else:
        sum_chunks(design.x, design.y, theta, sums)
    for chunk in range(1, len(sums)):
        for column in range(sums.shape[1]):
            sums[0, column] += sums[chunk, column]
    for column in range(len(out)):
        out[column] = sums[0, column] / design.rows
    return out, sums[0, -1] / (2 * design.rows)


@inlined
def batch_gradient(design: Rows, index: int, theta: Array, out: Array) -> Array:
    start, stop, sums = index * design.batch_size, (index + 1) * design.batch_size, design.sums[0]
    sum_rows(design.x[start:stop], design.y[start:stop], theta, sums)
    for column in range(len(out)):
        out[column] = sums[column] / design.batch_size
    return out
