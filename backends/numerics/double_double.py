"""Double-double arithmetic, for Python floats, arrays and SIMD vectors alike."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from linbench.backends.data import Pair

_SPLITTER = 2.0**27 + 1

# An array of the same numbers as decimals, for short sums that need more digits or range still.
decimals: Any = np.frompyfunc(Decimal, 1, 1)


def two_sum(a: Any, b: Any) -> Pair:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def _halves(a: Any) -> Pair:
    spread = a * _SPLITTER
    top = spread - (spread - a)
    return top, a - top


def two_product(a: Any, b: Any) -> Pair:
    """The rounded product and its exact error (Dekker), for magnitudes under 1e300."""
    product = a * b
    a_top, a_rest = _halves(a)
    b_top, b_rest = _halves(b)
    return product, ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return total, error + (a[1] + b[1])


def moved(high: Any, low: Any, change: Any) -> Pair:
    """The pair plus `change`, its first half being the rounded value."""
    total, error = two_sum(high, change)
    return two_sum(total, error + low)


def multiply(a: Pair, b: Pair) -> Pair:
    product, error = two_product(a[0], b[0])
    return product, error + (a[0] * b[1] + a[1] * b[0])


def add_up(terms: Iterable[Pair]) -> Pair:
    """The sum of one or more pairs, its first half being the rounded value."""
    remaining = iter(terms)
    total = next(remaining)
    for term in remaining:
        total = add(total, term)
    return two_sum(*total)


def add_rows(high: np.ndarray, low: np.ndarray) -> Pair:
    """As `add_up` of the rows, but half of them at a time."""
    while (half := len(high) // 2) > 0:
        pairs = add((high[:half], low[:half]), (high[half : 2 * half], low[half : 2 * half]))
        high, low = (
            np.concatenate([a, b[2 * half :]]) for a, b in zip(pairs, (high, low), strict=True)
        )
    return two_sum(high[0], low[0])


def as_pair(values: np.ndarray) -> Pair:
    """An array of decimals."""
    high = values.astype(np.float64)
    return high, (values - decimals(high)).astype(np.float64)
