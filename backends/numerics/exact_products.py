"""Matrix-vector products to about 32 digits, from ordinary matrix products.

Cut into slices of few bits on a common grid, two operands multiply and sum with no rounding at
all (Ozaki, Ogita, Oishi and Rump, 2012). So the result does not depend on the order of the sums
or on fused multiply-adds, neither of which an array library lets us control.
"""

import math
from typing import Any

from linbench.backends.data import Native, Pair
from linbench.backends.numerics.double_double import add_up


def _ceiling(xp: Any, magnitude: Native) -> Native:
    """The power of two just above each magnitude."""
    magnitude = magnitude + 1e-250
    return magnitude / xp.frexp(magnitude)[0]


def _slices(xp: Any, pair: Pair, bits: int) -> list[Native]:
    """Parts that add up to `pair`, whose magnitude is at most one; all but the last are short."""
    high, low = pair
    parts = []
    for index in range(1, math.ceil(56 / bits) + 1):
        grid = 2.0 ** (bits * index)
        parts.append(xp.round(high * grid) * (1 / grid))
        high = high - parts[-1]
    return [*parts, high + low]


class SlicedMatrix:
    """A matrix given as a pair, ready for accurate products from either side."""

    def __init__(self, xp: Any, matrix: Pair) -> None:
        high, low = matrix
        self.xp = xp
        self.bits = (53 - math.ceil(math.log2(max(*high.shape, 2)))) // 2
        self.units = _ceiling(xp, xp.amax(xp.abs(high), 1))
        inverse = (1 / self.units)[:, None]
        self.parts = _slices(xp, (high * inverse, low * inverse), self.bits)

    def _product(self, parts: list[Native], vector: Pair) -> Pair:
        xp = self.xp
        unit = _ceiling(xp, xp.amax(xp.abs(vector[0])))
        pieces = xp.stack(_slices(xp, (vector[0] / unit, vector[1] / unit), self.bits))
        # Summing over the matrix's slices first takes whole arrays at a time.
        high, low = add_up((pieces @ part, 0.0) for part in parts)
        high, low = add_up(zip(high, low, strict=True))
        return high * unit, low * unit

    def combine_rows(self, vector: Pair) -> Pair:
        """`vector @ matrix`."""
        return self._product(self.parts, (vector[0] * self.units, vector[1] * self.units))

    def dot_rows(self, vector: Pair) -> Pair:
        """`matrix @ vector`."""
        high, low = self._product([part.T for part in self.parts], vector)
        return high * self.units, low * self.units


def exact_product(xp: Any, a: Pair, b: Native) -> Pair:
    """`a * b` element by element, to about 32 digits, from products that do not round."""

    def halves(value: Native) -> list[Native]:
        unit = _ceiling(xp, xp.abs(value))
        top = xp.round(value / unit * 2.0**26) * (unit * 2.0**-26)
        return [top, value - top]

    terms = [(left * right, 0.0) for left in halves(a[0]) for right in halves(b)]
    return add_up([*terms, (a[1] * b, 0.0)])
