"""A refinement pass between plain and exact, at a third of the exact one's arithmetic.

Each sum starts from a ballast that outweighs all its terms. Its changes are then exact, and a fused
multiply-add gives what each left out. A shift would round, so the extra digits cover offsets too.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array, Pair
from linbench.backends.numba_backend import simd, unrolled
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.fetching import fetch
from linbench.backends.numba_backend.packing import (
    aligned_zeros,
    pack,
    read_weights,
    rows_of_part,
    without_weights,
)
from linbench.backends.numerics import double_double
from linbench.backends.solvers.direct.factors import DOUBLE
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.units import framed_intercept

# A row of less weight may hold values so large that the ballast would take the digits.
LIGHTEST = 1e-12
# On less, working out the ballasts takes longer than the exact pass.
LEAST_ELEMENTS = 80_000


def _mean_squares(moments: Moments) -> Array:
    return moments.variance + (moments.frame.shift + moments.offset) ** 2


def rounding(moments: Moments) -> float:
    """The pass's error, as a share of what plain float64 would leave."""
    varying = moments.variance > 0
    far = (_mean_squares(moments)[varying] / moments.variance[varying]).max(initial=1.0)
    return float(DOUBLE * max(moments.rows, 1024) ** 1.5 * len(varying) * far)


def numbers(moments: Moments, vector: Pair, lightest: float) -> Array:
    """Rows of the unshifted model's halves, each column's ballast, and the residuals'."""
    found, shift = np.array([*vector, *vector]), moments.frame.shift
    intercept = framed_intercept(shift, found[0], found[1])
    found[:2, 0] = double_double.moved(found[0, 0], found[1, 0], -intercept)
    found[:2, 0] = intercept, framed_intercept(shift, found[0], found[1])
    # Four times the bounds of Cauchy and Schwarz.
    lengths = np.sqrt(moments.weight * np.append(1.0, _mean_squares(moments)))
    residuals = 4 * (np.abs(found[0]) * lengths).sum()
    found[2], found[3] = residuals * lengths, residuals / lightest**0.5
    return found


@inlined
def _add_product(sums: Pair, a: Any, b: Any, b_low: Any) -> Pair:
    """`sums` plus `a * (b + b_low)`."""
    total = simd.fused(a, b, sums[0])
    return total, sums[1] + simd.fma(a, b_low, simd.fused(a, b, sums[0] - total))


@inlined
def _weighted_residual(sums: Pair, ballast: Any, weight: Any) -> Pair:
    residual = double_double.two_sum(sums[0] - ballast, sums[1])
    return double_double.multiply(residual, (weight, weight - weight))


def finer_product_parts(
    data: Any, scale: Array, shift: Array, vector: Array, height: int, bursts: Any, sums: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Each part's product into `sums[part]`. The first halves add up with no rounding."""
    columns, pitch, width = len(scale) + 1, height + 8, simd.DOUBLES
    tile, zero = aligned_zeros(columns * pitch, scale), simd.splat(scale, 0.0)
    bare, weights = without_weights(data), np.ones(height)
    kept, ballast = aligned_zeros(2 * columns * width, scale), simd.splat(scale, vector[3, 0])
    for part in range(first, last):
        for column in range(columns):
            simd.store(kept, 2 * column * width, simd.splat(kept, vector[2, column]))
            simd.store(kept, (2 * column + 1) * width, zero)
        top, bottom = rows_of_part(data, part, len(sums))
        for start in range(top, bottom, height):
            count, fetched = min(height, bottom - start), 0
            pack(bare, start, count, scale, shift, tile, pitch)
            if len(data[2]) or count < height or start == top:
                read_weights(data[2], start, count, weights)
            for row in range(0, count, 4 * width):
                a = b = c = d = ballast, zero
                for column in range(columns):
                    z = unrolled.load(tile, column * pitch + row, width)
                    v = simd.splat(tile, vector[0, column]), simd.splat(tile, vector[1, column])
                    a, b = _add_product(a, z[0], v[0], v[1]), _add_product(b, z[1], v[0], v[1])
                    c, d = _add_product(c, z[2], v[0], v[1]), _add_product(d, z[3], v[0], v[1])
                w = unrolled.load(weights, row, width)
                a, b = _weighted_residual(a, ballast, w[0]), _weighted_residual(b, ballast, w[1])
                c, d = _weighted_residual(c, ballast, w[2]), _weighted_residual(d, ballast, w[3])
                for column in range(columns):
                    fetched = fetch(bursts, start, fetched, 1)
                    z, at = unrolled.load(tile, column * pitch + row, width), 2 * column * width
                    total = simd.load(kept, at), simd.load(kept, at + width)
                    total = _add_product(_add_product(total, z[0], a[0], a[1]), z[1], b[0], b[1])
                    total = _add_product(_add_product(total, z[2], c[0], c[1]), z[3], d[0], d[1])
                    simd.store(kept, at, total[0])
                    simd.store(kept, at + width, total[1])
        for column in range(columns):
            at = 2 * column * width
            gained = simd.load(kept, at) - simd.splat(kept, vector[2, column])
            sums[part, 0, column] = simd.total(gained)
            sums[part, 1, column] = simd.total(simd.load(kept, at + width))
