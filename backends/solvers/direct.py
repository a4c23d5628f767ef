"""The direct solver: the cheapest factorisation from which refinement reaches the goal."""

from typing import NamedTuple

import numpy as np

from linbench.backends.data import Array
from linbench.backends.solvers import units
from linbench.backends.solvers.factors import DOUBLE, factors
from linbench.backends.solvers.refinement import SAFETY, refine
from linbench.backends.solvers.shortest import Shortener
from linbench.backends.source import Source

# The relative error allowed in each coefficient. On few rows, more passes cost next to nothing.
_GOALS = {"float64": 5e-12, "float32": 1e-4}
_SMALL_GOAL, SMALL_ROWS = 2e-16, 1000
_SQUARED_ERROR_GOAL = 1e-10


class Solution(NamedTuple):
    theta: Array  # the intercept first, zero if there is none
    rank: int
    rows: int


def solve(source: Source, intercept: bool, l2: float, dtype: str) -> list[Solution]:
    """The least-squares or ridge solution for each target; of several, the shortest."""
    features = source.features
    for factor in factors(source, intercept, l2, dtype == "float32" or source.prefers_single()):
        rows = factor.moments.rows
        goal = _SMALL_GOAL if rows <= SMALL_ROWS and dtype == "float64" else _GOALS[dtype]
        found = [
            refine(source, factor, features + k, intercept, goal) for k in range(source.targets)
        ]
        if all(one.reached for one in found):
            break
    if factor.dependence is None:
        models = [(one.intercept, one.high[1 : features + 1]) for one in found]
    else:
        models = [*map(Shortener(source, factor, factor.dependence, intercept).shorten, found)]
    to_user, scale = source.backend.compile(units.to_user), factor.moments.frame.scale
    return [
        Solution(units.require_finite(to_user(scale, *model, target)), factor.rank, rows)
        for target, model in enumerate(models)
    ]


def squared_error(source: Source, theta: Array, intercept: bool) -> tuple[float, float]:
    """The mean squared error of `theta` as a framed value and the target's scale."""
    moments = units.for_model(source.moments(), intercept, 0.0)
    high, low = units.to_frame(moments.frame, theta)
    slopes, scale, exact = high[1:], moments.frame.scale[-1], True
    if moments.complete and moments.rows > SMALL_ROWS:
        error = slopes @ moments.covariance @ slopes + (high[0] + slopes @ moments.offset) ** 2
        rounding = SAFETY * DOUBLE * (np.abs(slopes) @ np.sqrt(moments.variance)) ** 2
        if rounding < _SQUARED_ERROR_GOAL * error:
            return float(error), scale
        # A pass in float64 loses only the root of what the moments lose.
        exact = not rounding < 0.1 * error or DOUBLE * rounding > _SQUARED_ERROR_GOAL**2 * error
    product = source.gram_product(moments.frame, (high, low), exact)[0]
    return max(float(product @ high), 0.0) / moments.weight, scale
