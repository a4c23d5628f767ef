"""A step of coordinate descent over the rows, which threads share.

Each thread keeps to its own rows, so its part of the residual stays in its core's cache.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import rounds, simd, unrolled
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.designs import RUN, STREAMS, ByColumns

# A column is padded with zeros to a multiple of this many rows, and so are the threads' shares.
ROW_MULTIPLE = 16


@inlined
def step_rows(design: ByColumns, arguments: tuple[Array, int, float, int], share: int) -> None:
    """Add `step` times `column` to the residual, and sum its products with any `following` one."""
    residual, column, step, following = arguments
    x, pitch, width = design.x, design.x.shape[1], simd.lanes(residual)
    first = pitch // ROW_MULTIPLE * share // design.threads * ROW_MULTIPLE
    last = pitch // ROW_MULTIPLE * (share + 1) // design.threads * ROW_MULTIPLE
    count, zero, total = (last - first) // (STREAMS * width) * width, simd.splat(x, 0.0), 0.0
    added, read, factor = column * pitch, following * pitch, simd.splat(x, step)
    for start in range(first, first + count, RUN * width):
        sums = zero, zero, zero, zero
        for row in range(start, min(start + RUN * width, first + count), width):
            errors = unrolled.load(residual, row, count)
            if step != 0:
                errors = unrolled.add_scaled(errors, factor, unrolled.load(x, added + row, count))
                unrolled.store(residual, row, count, errors)
            if following >= 0:
                sums = unrolled.add_times(sums, errors, unrolled.load(x, read + row, count))
        total += simd.total(unrolled.add_up(sums))
    for row in range(first + STREAMS * count, last, width):
        error = simd.fma(simd.load(x, added + row), factor, simd.load(residual, row))
        simd.store(residual, row, error)
        if following >= 0:
            total += simd.total(error * simd.load(x, read + row))
    design.sums[share, 0] = total


@inlined
def column_step(
    design: ByColumns, column: int, step: Any, residual: Array, following: int, wanted: bool
) -> tuple[Array, float]:
    total = 0.0
    if wanted or step != 0:
        rounds.share_out(design, (residual, column, np.float64(step), following if wanted else -1))
        for share in range(design.threads):
            total += design.sums[share, 0]
    return residual, total / design.rows


@inlined
def correlate(design: ByColumns, residual: Array, out: Array) -> Array:
    for column in range(len(out)):
        out[column] = column_step(design, column, 0.0, residual, column, True)[1]
    return out
