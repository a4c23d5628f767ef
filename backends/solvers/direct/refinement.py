"""Iterative refinement: correct the answer until its estimated error is small enough.

Each step solves the semi-normal equations for the gradient of the current answer. With the
answer and the gradient held in double-double arithmetic, it converges whenever the condition
number (its square, for a Cholesky factor) is well under the reciprocal of the roundoff.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numerics.double_double import moved
from linbench.backends.solvers import units
from linbench.backends.solvers.direct.factors import DOUBLE, Factor
from linbench.backends.solvers.source import Source

# A coefficient under this share of the largest, standardised, is judged against that share.
_FLOOR = 1e-3
# Blocked sums and a Cholesky solve each err by about one roundoff; this covers them with room.
SAFETY = 4.0
_MOST_PASSES = 30


class Refined(NamedTuple):
    intercept: float  # scaled as the frame is, with the shifts undone
    high: Array  # the model in the frame, as a pair
    low: Array
    reached: bool  # whether it met the goal


def apply_correction(
    high: Array, low: Array, step: Array, mean_error: float, norms: Array, offset: Array
) -> tuple[Array, Array]:
    """The model after a step in its standardised slopes, its intercept following along."""
    change, slopes = np.zeros(len(high)), step / norms
    change[0] = (slopes * offset[: len(step)]).sum() - mean_error
    np.negative(slopes, change[1 : len(step) + 1])
    return moved(high, low, change)


def standardised_slope(
    product: Array, weight: float, centring: bool, high: Array, ridge: Array, norms: Array,
    offset: Array, variance: Array,
) -> tuple[float, Array]:  # fmt: skip
    """The mean residual and the cost's gradient, from `Z' W Z v`."""
    slopes = slice(1, len(norms) + 1)
    mean_error = product[0] / weight if centring else 0.0
    gradient = product[slopes] / weight - offset[: len(norms)] * mean_error + ridge * high[slopes]
    # A constant column's rounding must not be fitted, however light its ridge.
    return mean_error, gradient / norms * (variance[: len(norms)] > 0)


def appraise(
    high: Array, low: Array, norms: Array, shift: Array, centring: bool, step: Array,
    gradient: Array,
) -> tuple[float, float, float, float, float]:  # fmt: skip
    """The intercept, the slopes' standardised norm, the size that errors are judged by, and the
    last step's largest element and its energy.

    That size is the smallest coefficient's, or the intercept's over its leverage: far from the
    origin, a small error in a slope is a large one in the intercept.
    """
    sizes = np.abs(high[1 : len(norms) + 1]) * norms
    floor = _FLOOR * sizes.max()
    smallest = max(sizes.min(), floor)
    intercept = units.framed_intercept(shift, high, low)
    if centring:
        # A constant column has no slope to be wrong.
        leverage = shift[: len(norms)] / norms * (sizes > 0)
        smallest = min(smallest, max(abs(intercept), floor) / (1 + np.sqrt((leverage**2).sum())))
    norm = np.sqrt((sizes * sizes).sum())
    return intercept, norm, smallest, np.abs(step).max(), abs((step * gradient).sum())


def first_error(
    contraction: float, gram_bias: float, features: int, norm: float, spread: float
) -> float:
    """A bound on each standardised slope's error, from the factorisation alone."""
    # The norm already overstates each coefficient's error by the root of their number.
    return max(1.0, gram_bias / features**0.5) * contraction * (norm + spread)


def allowed_error(goal: float, size: float, spread: float) -> float:
    return max(goal * size, DOUBLE**2 * spread)


def _plain_floors(factor: Factor, size: float, residual: float) -> tuple[float, float]:
    """Bounds on the error that a float64 pass leaves: for any residual, and for this one.

    Rounding in the residuals meets the condition number, and that in their sums its square
    (Wedin, 1973). The latter is averaged over rows and columns.
    """
    squared = DOUBLE * SAFETY * factor.inverse_norm / max(4.0, len(factor.norms) ** 0.5)
    sharper = squared * residual + DOUBLE * factor.inverse_norm**0.5 * size
    return squared * size, min(squared * size, sharper)


def refine(
    source: Source, factor: Factor, column: int, centring: bool, goal: float,
    leeway: Callable[[float, Array], float] | None = None,
) -> Refined:  # fmt: skip
    """Regress a column on the features: a target, or a feature that the factor leaves out.

    `leeway` takes the intercept and the model, and gives another size to judge errors by.
    """
    moments, norms, fast = factor.moments, factor.norms, source.compile
    frame, offset = moments.frame, moments.offset

    def slope_at(high: Array, low: Array, most_rounding: float) -> tuple[float, Array, float]:
        product, rounding = source.product_within(most_rounding, moments, (high, low))
        mean_error, gradient = fast(standardised_slope)(
            product, moments.weight, centring, high, factor.ridge, norms, offset, moments.variance
        )
        return mean_error, gradient, rounding

    spread = float(moments.variance[column]) ** 0.5
    high, low = np.zeros(len(offset) + 1), np.zeros(len(offset) + 1)
    high[column + 1] = -1.0
    if column < source.features:
        mean_error, gradient, _ = slope_at(high, low, 1.0)
    else:
        mean_error = -float(offset[column])
        gradient = -moments.covariance[: source.features, column - len(offset)] / norms
    contraction = min(1.0, SAFETY * factor.roundoff * factor.inverse_norm)
    # The passes' rounding, as a share of float64's. It only ever falls.
    rounding, last_energy, last_stride, stalls = 1.0, np.inf, np.inf, 0
    for passes in range(_MOST_PASSES):
        step = factor.solve(gradient)
        high, low = fast(apply_correction)(high, low, step, mean_error, norms, offset)
        intercept, norm, smallest, stride, energy = fast(appraise)(
            high, low, norms, frame.shift, centring, step, gradient
        )
        judged_by = smallest if leeway is None else min(smallest, leeway(intercept, high))
        allowed = allowed_error(goal, judged_by, spread)
        if passes == 0:
            doubt = SAFETY * factor.roundoff * (norm + spread) ** 2
            residual = (max(spread * spread - energy, 0.0) + doubt) ** 0.5
        floor, plain_floor = _plain_floors(factor, norm + spread, residual)
        if passes == 0:
            bias = source.backend.gram_bias
            error = first_error(contraction, bias, source.features, norm, spread)
        else:
            if factor.roundoff > DOUBLE and stride > contraction * last_stride:
                contraction = min(1.0, stride / last_stride)  # worse than was estimated
            error = contraction * stride + (plain_floor if rounding == 1 else rounding * floor)
        if error <= allowed:
            return Refined(intercept, high, low, True)
        stalls += rounding == 0 and energy > last_energy / 4
        if stalls == 2:
            break
        tolerable = 1.0 if plain_floor <= allowed / 2 else allowed / 2 / floor
        tolerable = min(tolerable, rounding) if passes < 6 else 0.0
        last_energy, last_stride = energy, max(stride, DOUBLE * allowed)
        mean_error, gradient, rounding = slope_at(high, low, tolerable)
    # Stalling at the limit of double-double arithmetic is as good as it gets.
    return Refined(intercept, high, low, error <= DOUBLE * smallest)
