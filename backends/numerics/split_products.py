"""`Z' Z v` to about 22 digits on numpy, at a fifth of the cost of 32.

Each operand is cut once, into a head on a coarse grid and the rest. The heads' products and sums
are exact (by Cauchy and Schwarz they stay under 2^53 units), and only the small remainder rounds.
"""

import math
from typing import Any

import numpy as np

from linbench.backends.data import Array, Frame, Pair, binary_exponents

_HEAD_BITS = 25


def rounding(rows: int, features: int) -> float:
    """The product's error, as a share of what plain float64 would leave."""
    return max(rows**0.5, features) * 2.0 ** (3 - _HEAD_BITS)


def _head(values: Any, size: float) -> Any:
    """Adding and taking away a large number rounds to its last place."""
    large = math.ldexp(1.5, max(math.frexp(size)[1], -900) + 52 - _HEAD_BITS)
    return values + large - large


def product(rest: Array, frame: Frame, lengths: Array, vector: Pair) -> Pair:
    """Of the rows in `rest`, which is overwritten. `lengths` bound the framed columns' 2-norms."""
    unit = np.ldexp(2.0**-_HEAD_BITS, binary_exponents(lengths))
    rest *= frame.scale / unit
    head, shift = np.rint(rest), frame.shift / unit
    rest -= head
    whole_shift = np.rint(shift)
    head -= whole_shift
    shift -= whole_shift
    constant, high = vector[0].item(0), vector[0][1:] * unit
    # The column of ones counts as one whose head is 2^25 units.
    size = sum(map(abs, high.tolist())) + abs(constant) * 2.0**-_HEAD_BITS
    top, top_constant = _head(high, size), _head(constant, size * 2.0**_HEAD_BITS)
    exact = head.dot(top) + top_constant
    small = head.dot(high - top + vector[1][1:] * unit) + rest.dot(high)
    small += constant - top_constant + vector[1].item(0) - shift.dot(high)
    residual = exact + small
    top = _head(residual, math.sqrt(residual.dot(residual)))
    low = exact - top + small
    total, rest_of_total = np.add.reduce(top), np.add.reduce(low)
    others = low.dot(head) + residual.dot(rest) - shift * (total + rest_of_total)
    sums = np.empty((2, len(unit) + 1))
    sums[:, 0], sums[0, 1:], sums[1, 1:] = (
        (total, rest_of_total),
        top.dot(head) * unit,
        others * unit,
    )
    return sums[0], sums[1]
