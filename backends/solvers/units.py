"""Between the caller's units and a frame's."""

import math
from typing import NamedTuple

import numpy as np

from linbench.backends.data import Array, Frame, Pair, binary_exponents
from linbench.backends.solvers.moments import Moments
from linbench.errors import InputError

# The penalty is l2 * scale**2 in the frame, which must not overflow for tiny columns.
MOST_RIDGE = 2.0**200


class FramedModel(NamedTuple):
    """A vector `v`, as a pair, such that `Z v` is the prediction minus the target.

    It holds the intercept, the slopes, and -1 at the target. Unlike theta, it loses nothing to the
    columns' offsets.
    """

    frame: Frame
    high: Array
    low: Array
    target: int = 0


def for_model(moments: Moments, intercept: bool, l2: float) -> Moments:
    """The moments that a model with or without an intercept and a ridge penalty solves from."""
    if not intercept:
        moments = moments.about_origin()
    if l2:
        largest = math.ldexp(MOST_RIDGE**0.5, -math.frexp(l2**0.5)[1])
        if moments.frame.scale.max() > largest:
            moments = moments.rescaled(np.minimum(moments.frame.scale, largest))
    return moments


def framed_intercept(shift: Array, high: Array, low: Array) -> float:
    """The intercept with the shifts undone. Its terms can cancel to many digits."""
    factors = [1.0, *(-shift).tolist()]
    return math.sumprod(high.tolist() + low.tolist(), factors * 2)  # in extended precision


def offset_terms(shift: Array, high: Array) -> float:
    """The size of the terms that cancel in the intercept."""
    return float(np.abs(high[1:] * shift).sum())


def exponents(scale: Array, features: int, target: int) -> tuple[np.ndarray, int]:
    """The powers of two that take the slopes and the intercept to the caller's units."""
    powers = binary_exponents(scale)
    return powers[:features] - powers[features + target], 1 - int(powers[features + target])


def to_user(scale: Array, intercept: float, slopes: Array, target: int) -> Array:
    """Theta in the caller's units, the intercept first."""
    slope_powers, intercept_power = exponents(scale, len(slopes), target)
    theta = np.empty(len(slopes) + 1)
    theta[0] = np.ldexp(intercept, intercept_power)
    np.ldexp(slopes, slope_powers, theta[1:])
    return theta


def to_frame(frame: Frame, theta: Array) -> Pair:
    """The model vector of a single target's `theta`, the intercept first."""
    slope_powers, intercept_power = exponents(frame.scale, len(theta) - 1, 0)
    high = np.hstack([0.0, np.ldexp(theta[1:], -slope_powers), -1.0])
    high[0], low = np.ldexp(theta[0], -intercept_power), np.zeros_like(high)
    high[0] = framed_intercept(-frame.shift, high, low)
    return high, low


def require_finite(theta: Array) -> Array:
    if not np.isfinite(theta).all():
        raise InputError("a coefficient is too large for float64; rescale the target or features")
    return theta
