"""The direct solver: factorise, then refine until the estimated error is small enough.

Refinement solves the semi-normal equations for the gradient of the current answer. With the
answer and the gradient held in double-double arithmetic, it converges whenever the condition
number (its square, for a Cholesky factor) is well under the reciprocal of the roundoff.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from linbench.backends.data import Array
from linbench.backends.extended import add, two_sum
from linbench.backends.solvers import units
from linbench.backends.solvers.factors import DOUBLE, Dependence, Factor, factors
from linbench.backends.source import Source

# The relative error allowed in each coefficient. On few rows, more passes cost next to nothing.
_GOALS = {"float64": 5e-12, "float32": 1e-4}
_SMALL_GOAL, _SMALL_ROWS = 2e-16, 1000
# A coefficient under this share of the largest, standardised, is judged against that share.
_FLOOR = 1e-3
# Blocked sums and a Cholesky solve each err by about one roundoff; this covers them with room.
_SAFETY = 4.0
_MOST_PASSES = 30


class Solution(NamedTuple):
    theta: Array  # the intercept first, zero if there is none
    rank: int
    rows: int


def apply_correction(
    high: Array, low: Array, step: Array, mean_error: float, norms: Array, offset: Array
) -> tuple[Array, Array]:
    """The model after a step in its standardised slopes, its intercept following along."""
    change = np.zeros(len(high))
    change[1 : len(step) + 1] = -step / norms
    change[0] = -mean_error - (change[1:] * offset).sum()
    total, error = add((high, low), (change, np.zeros(len(high))))
    return two_sum(total, error)


def standardised_slope(
    product: Array, weight: float, centring: bool, high: Array, ridge: Array, norms: Array,
    offset: Array,
) -> tuple[float, Array]:  # fmt: skip
    """The mean residual and the cost's gradient, from `Z' W Z v`."""
    slopes = slice(1, len(norms) + 1)
    mean_error = product[0] / weight if centring else 0.0
    gradient = product[slopes] / weight - offset[: len(norms)] * mean_error + ridge * high[slopes]
    return mean_error, gradient / norms


def appraise(
    high: Array, low: Array, norms: Array, shift: Array, centring: bool
) -> tuple[float, float, float]:
    """The intercept, the slopes' standardised norm, and the size that errors are judged by.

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
    return intercept, np.sqrt((sizes * sizes).sum()), smallest


def _refine(
    source: Source, factor: Factor, target: int, centring: bool, goal: float
) -> tuple[float, Array, Array, bool]:
    """The framed intercept, the model as a pair, and whether it reached the goal."""
    moments, norms, fast = factor.moments, factor.norms, source.backend.compile
    column = source.features + target
    spread = float(moments.variance[column]) ** 0.5
    high, low = np.zeros((2, len(moments.offset) + 1))
    high[column + 1] = -1.0
    mean_error = -float(moments.offset[column])
    gradient = -moments.covariance[: source.features, target - source.targets] / norms
    contraction = min(1.0, _SAFETY * factor.roundoff * factor.inverse_norm)
    last_energy, exact, stalls = np.inf, False, 0
    for passes in range(_MOST_PASSES):
        step = factor.solve(gradient)
        high, low = fast(apply_correction)(high, low, step, mean_error, norms, moments.offset)
        intercept, norm, smallest = fast(appraise)(high, low, norms, moments.frame.shift, centring)
        allowed = max(goal * smallest, DOUBLE**2 * spread)
        # What float64 residuals would leave: their rounding, averaged over rows and columns.
        plain_floor = _SAFETY * DOUBLE * factor.inverse_norm * (norm + spread)
        plain_floor /= max(4.0, source.features**0.5)
        if passes == 0:
            error = contraction * (norm + spread)
        else:
            error = contraction * float(np.abs(step).max()) + (0.0 if exact else plain_floor)
        if error <= allowed:
            return intercept, high, low, True
        energy = abs(float(step @ gradient))
        stalls += exact and energy > last_energy / 4
        if stalls == 2:
            break
        last_energy, exact = energy, exact or plain_floor > allowed / 2 or passes >= 6
        product = source.gram_product(moments.frame, (high, low), exact)[0]
        mean_error, gradient = fast(standardised_slope)(
            product, moments.weight, centring, high, factor.ridge, norms, moments.offset
        )
    # Stalling at the limit of double-double arithmetic is as good as it gets.
    return intercept, high, low, error <= DOUBLE * smallest


def _shortest(coef: Array, dependence: Dependence, norms: Array, powers: np.ndarray) -> Array:
    """Of all coefficients that predict as `coef` does, those with the least norm.

    A column's norm in the caller's units is proportional to `norms / 2**powers`.
    """
    basic, dependent, mix = dependence
    tied = mix.any(axis=1)
    if not tied.any():
        return coef
    basic, mix = basic[tied], mix[tied]
    # The constraints are coef[basic] + mix @ coef[dependent] = what coef[basic] is now, in the
    # caller's units. Each is brought to about one, since those units may lie far apart.
    entries = np.vstack([np.eye(len(basic)), (mix * norms[dependent] / norms[basic, None]).T])
    columns = np.hstack([basic, dependent])
    shifts = powers[basic] - powers[columns, None]
    top = np.where(entries != 0, shifts + np.frexp(entries)[1], 0).max(axis=0)
    entries = np.ldexp(entries, shifts - top)
    # Sorted rows and pivoted columns keep QR accurate on rows of very different sizes.
    rows = np.argsort(-np.abs(entries).max(axis=1), kind="stable")
    basis, upper, order = qr(entries[rows], mode="economic", pivoting=True, check_finite=False)
    right = np.ldexp(coef[basic], -top)[order]
    shortest = coef.copy()
    shortest[columns[rows]] = basis @ solve_triangular(upper, right, "T", check_finite=False)
    return shortest


def _solve_target(
    source: Source, factor: Factor, target: int, centring: bool, goal: float
) -> tuple[Array, bool]:
    frame, offset = factor.moments.frame, factor.moments.offset
    intercept, high, _, reached = _refine(source, factor, target, centring, goal)
    slopes = high[1 : source.features + 1]
    theta = units.to_user(frame, intercept, slopes, target)
    if factor.dependence is not None:
        powers, intercept_power = units.exponents(frame, source.features, target)
        theta[1:] = _shortest(theta[1:], factor.dependence, factor.norms, powers)
        moved = np.ldexp(theta[1:], -powers) - slopes
        means = (frame.shift + offset)[: source.features]
        theta[0] = np.ldexp(intercept - moved @ means, intercept_power)
    return theta, reached


def solve(source: Source, intercept: bool, l2: float, dtype: str) -> list[Solution]:
    """The least-squares or ridge solution for each target; of several, the shortest."""
    for factor in factors(source, intercept, l2, dtype == "float32" or source.prefers_single()):
        small = factor.moments.rows <= _SMALL_ROWS and dtype == "float64"
        goal = _SMALL_GOAL if small else _GOALS[dtype]
        solved = [_solve_target(source, factor, k, intercept, goal) for k in range(source.targets)]
        if all(reached for _, reached in solved):
            break
    rows = factor.moments.rows
    return [Solution(units.require_finite(theta), factor.rank, rows) for theta, _ in solved]


def squared_error(source: Source, theta: Array, intercept: bool) -> tuple[float, float]:
    """The mean squared error of `theta` as a framed value and the target's scale."""
    moments = units.for_model(source.moments(), intercept, 0.0)
    vector = units.to_frame(moments.frame, theta)
    product = source.gram_product(moments.frame, vector, True)[0]
    return max(float(product @ vector[0]), 0.0) / moments.weight, moments.frame.scale[-1]
