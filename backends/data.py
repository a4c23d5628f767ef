"""The plain records that pass between the solvers and the backends."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# An array, list or scalar of a backend's own kind, on its own device.
Native = Any
# A number or array held as an unevaluated sum, which carries about 32 digits.
Pair = tuple[Any, Any]


class Data(NamedTuple):
    """The caller's rows, in the caller's units."""

    x: Native  # rows by features
    y: Native  # rows by targets
    weights: Native | None = None  # one per row, none of them zero
    low: Native | None = None  # what rounding took from x, when x holds powers

    def take(self, rows: Any) -> "Data":
        return Data(*(None if part is None else _rows_of(part, rows) for part in self))

    def of_features(self, picked: Any) -> "Data":
        low = None if self.low is None else self.low[:, picked]
        return Data(self.x[:, picked], self.y, self.weights, low)


def _rows_of(array: Native, rows: Any) -> Native:
    gathers = isinstance(array, np.ndarray) and isinstance(rows, np.ndarray)
    # Several times faster than indexing, but it would first copy an array in another order.
    return array.take(rows, 0) if gathers and array.flags.c_contiguous else array[rows]


class Frame(NamedTuple):
    """A view of the columns (features, then targets) as `value * scale - shift`.

    Scales are powers of two, so they lose nothing and keep squares within range. Shifts lie
    near the means, so that large offsets do not swamp the sums. The framed matrix `Z` has a
    column of ones in front.
    """

    scale: Array
    shift: Array

    def is_mild(self) -> bool:
        """Whether products of the columns stay in range without their scales."""
        scales = self.scale.tolist()
        return min(scales) >= 2.0**-200 and max(scales) <= 2.0**200


class Layout(NamedTuple):
    """How an iterative solver wants its copy of the data.

    The copy holds `(framed - offset) * gain`, each row times the root of its weight.
    """

    walk: Literal["whole", "batches", "columns"]
    frame: Frame
    offset: Array
    gain: Array
    root_weight: float  # brings the mean weight to one
    intercept: bool  # whether a column of ones goes in front
    dtype: str
    order: NDArray[np.int64] | None = None  # the rows' order, for batches
    batch_size: int = 1

    def implies_ones(self, data: Data) -> bool:
        """Whether a backend may leave the intercept's column out, and add the intercept itself.

        With few features it would be much of the data. With weights it holds their roots.
        """
        return self.walk == "whole" and self.intercept and data.weights is None


class Design(NamedTuple):
    """The standardised copy. Its shape follows the walk.

    For batches, `x` is batches by rows by columns, padded with rows of zeros. For the other
    walks it is columns by rows.
    """

    x: Native
    y: Native
    rows: int


def binary_exponents(values: Array) -> NDArray[np.int32]:
    """For each value, the power of two just above it; zero for zero."""
    return np.frexp(values)[1]


def power_of_two_scale(magnitude: Array) -> Array:
    """The power of two that brings each magnitude to about one; one for zero."""
    return np.ldexp(1.0, np.minimum(-binary_exponents(magnitude), 1023))
