"""An ordinary small fit in one call: there, the way from kernel to kernel would be most of it.

It takes `direct`'s own steps in their usual order, and gives up at any unusual turn.
"""

from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.numba_backend import gram, host, passes
from linbench.backends.numba_backend.compiling import callable_from_numba, vectorised
from linbench.backends.solvers import moments, units
from linbench.backends.solvers.direct import factors, refinement
from linbench.backends.solvers.direct.factors import DOUBLE

# Beyond these, threads and LAPACK pay.
MOST_ELEMENTS, MOST_FEATURES = 2**18, 128
_MOST_STEPS = 4

for _function in (
    *(host.frame_of, gram.gram_parts, gram.gather_gram, passes.exact_product_parts),
    *(moments.centre, moments.well_framed, factors.standardise, units.to_user),
    *(refinement.apply_correction, refinement.appraise, refinement.standardised_slope),
    *(refinement.first_error, refinement.allowed_error),
):
    callable_from_numba(_function)


@vectorised
def _invert_factor(matrix: Array, work: Array) -> float:
    """Eliminating on `[matrix, I]` leaves M, for which M'M is the inverse, in the right half of
    `work`. Returns a bound on that inverse's 1-norm."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            work[i, j] = matrix[i, j]
        work[i, size + i] = 1.0
    for k in range(size):
        if not work[k, k] > 0:
            return np.inf
        pivot_row, scale, total = work[k], 1 / np.sqrt(work[k, k]), 0.0
        for j in range(k, size + k + 1):
            pivot_row[np.uintp(j)] *= scale
        for i in range(k + 1, size):
            row, multiple = work[i], pivot_row[i]
            for j in range(i, size + k + 1):
                row[np.uintp(j)] -= multiple * pivot_row[np.uintp(j)]
        for j in range(k + 1):
            total += abs(pivot_row[size + j])
        for j in range(k + 1):
            work[size, j] += total * abs(pivot_row[size + j])
    bound = 0.0
    for j in range(size):
        bound = max(bound, work[size, j])
    return bound


@vectorised
def _solve(work: Array, right: Array, out: Array) -> None:
    size = len(right)
    for k in range(size):
        row, share = work[k, size:], 0.0
        for j in range(k + 1):
            share += row[j] * right[j]
        for j in range(k + 1):
            out[j] += share * row[j]


def small_fit(
    data: Any, l2: float, goal: float, height: int, parts: int, step: int, no_bursts: Any
) -> Any:
    """Whether it reached the goal, the rank, the total weight, rows that hold theta, the model's
    halves, the frame, the offsets and the variances, and the covariance.

    The frame comes from every `step`th row.
    """
    x, y = data[0], data[1]
    features, columns = x.shape[1], x.shape[1] + 2
    width, found = columns + -columns % gram.BLOCK, np.zeros((7, columns))
    scale, shift = host.frame_of(x[::step], y[::step])
    grams = np.zeros((parts, width + gram.STEP - 1, width))
    gram.gram_parts(data, scale, shift, scale, height, no_bursts, grams, 0, parts)
    gram.gather_gram(grams, columns)
    sums = grams[0, :columns, :columns]
    weight, (offset, variance, covariance) = sums[0, 0], moments.centre(sums)
    in_range, centred = moments.well_framed(shift, offset, variance)
    ridge, norms, rank, matrix = factors.standardise(covariance, variance, scale, l2, features)
    work = np.zeros((features + 1, 2 * features))
    contraction = refinement.SAFETY * DOUBLE * _invert_factor(matrix, work)
    usual = in_range and centred and contraction < factors.SLOWEST_CONTRACTION
    high, low, gradient = np.zeros(columns), np.zeros(columns), np.zeros(features)
    high[-1], mean_error, spread = -1.0, -offset[features], np.sqrt(variance[features])
    for column in range(features):
        gradient[column] = -covariance[column, features] / norms[column]
        usual &= ridge[column] < units.MOST_RIDGE
    for taken in range(_MOST_STEPS if usual else 0):
        move = np.zeros(features)
        _solve(work, gradient, move)
        high, low = refinement.apply_correction(high, low, move, mean_error, norms, offset)
        intercept, norm, smallest, stride, _ = refinement.appraise(
            high, low, norms, shift, True, move, gradient
        )
        first_error = refinement.first_error(contraction, 1.0, features, norm, spread)
        error = contraction * stride if taken else first_error
        if error <= refinement.allowed_error(goal, smallest, spread):
            theta = units.to_user(scale, intercept, high[1:-1], 0)
            for row, values in enumerate((theta, high, low, scale, shift, offset, variance)):
                _copy(values, found[row])
            return np.isfinite(theta).all(), rank, weight, found, covariance
        vector, product = np.zeros((2, columns)), np.zeros((1, 2, columns))
        _copy(high, vector[0])
        _copy(low, vector[1])
        passes.exact_product_parts(
            data, scale, shift, vector, min(height, 64), no_bursts, product, 0, 1
        )
        mean_error, gradient = refinement.standardised_slope(
            product[0, 0], weight, True, high, ridge, norms, offset, variance
        )
    return False, rank, weight, found, covariance


@vectorised
def _copy(values: Array, out: Array) -> None:
    """Numba is slow to compile an assignment to a slice."""
    for at in range(len(values)):
        out[at] = values[at]
