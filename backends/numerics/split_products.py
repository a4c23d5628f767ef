"""`Z' Z v` to about 22 digits on numpy, at a fifth of the cost of 32.

Each operand is cut once, into a head on a coarse grid and the rest. The heads' products and sums
are exact (by Cauchy and Schwarz they stay under 2^53 units), and only the small remainder rounds.
"""

import math

import numpy as np

from linbench.backends.data import Array, Frame, Pair, binary_exponents

_HEAD_BITS = 25


def rounding(rows: int, features: int) -> float:
    """The product's error, as a share of what plain float64 would leave."""
    return max(rows**0.5, features) * 2.0 ** (3 - _HEAD_BITS)


def _head(values: Array, size: float) -> Array:
    grid = math.ldexp(1.0, max(math.frexp(size)[1], -900) - _HEAD_BITS)
    return np.rint(values / grid) * grid


def product(x: Array, y: Array, frame: Frame, lengths: Array, vector: Pair) -> Pair:
    """`lengths` bound the framed columns' 2-norms."""
    unit = np.ldexp(1.0, binary_exponents(lengths) - _HEAD_BITS)
    rest = np.concatenate([x, y], axis=1, dtype=np.float64)
    rest *= frame.scale / unit
    head, shift = np.rint(rest), frame.shift / unit
    rest -= head
    whole_shift = np.rint(shift)
    head -= whole_shift
    shift -= whole_shift
    # The column of ones counts as one whose head is 2^25 units.
    units = np.concatenate([[2.0**-_HEAD_BITS], unit])
    high, low = vector[0] * units, vector[1] * units
    top = _head(high, np.abs(high).sum())
    low += high - top
    exact = head @ top[1:] + top[0] / units[0]
    small = head @ low[1:] + rest @ high[1:] + (low[0] / units[0] - shift @ high[1:])
    residual = exact + small
    top = _head(residual, math.sqrt(residual @ residual))
    low = exact - top + small
    total, rest_of_total = top.sum(), low.sum()
    sums = np.empty((2, len(units)))
    sums[0, 0], sums[0, 1:] = total, top @ head * unit
    sums[1, 0] = rest_of_total
    sums[1, 1:] = (low @ head + residual @ rest - shift * (total + rest_of_total)) * unit
    return sums[0], sums[1]
