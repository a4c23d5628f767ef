"""The direct solver: the cheapest factorisation from which refinement reaches the goal."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from linbench.backends import thread_limit
from linbench.backends.base import Backend
from linbench.backends.data import Array, Data
from linbench.backends.solvers import units
from linbench.backends.solvers.direct import ladder, wide
from linbench.backends.solvers.direct.factors import DOUBLE, Dependence, Factor
from linbench.backends.solvers.direct.minimum_norm import Shortener
from linbench.backends.solvers.direct.refinement import SAFETY, Refined, refine
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.settings import Settings
from linbench.backends.solvers.source import Source
from linbench.backends.solvers.units import FramedModel

# The relative error allowed in each coefficient. On few rows, more passes cost next to nothing.
_GOALS = {"float64": 5e-12, "float32": 1e-4}
_SMALL_GOAL, SMALL_ROWS = 2e-16, 1000
_SQUARED_ERROR_GOAL = 1e-10


# Takes a theta and its slopes' errors, and gives how many times those go into what is wanted.
Leeway = Callable[[Array, Array], float]


class Solution(NamedTuple):
    theta: Array  # the intercept first, zero if there is none
    rank: int
    moments: Moments
    model: FramedModel
    dependence: Dependence | None


def goal_for(rows: int, dtype: str, tol: float | None = None) -> float:
    usual = _SMALL_GOAL if rows <= SMALL_ROWS and dtype == "float64" else _GOALS[dtype]
    return min(usual, tol or 1.0)


def at_once(backend: Backend, data: Data, settings: Settings) -> Solution | None:
    """`solve`'s answer, if the backend can give it in one call. That needs no scope."""
    if not (settings.intercept and settings.dtype == "float64"):
        return None
    return backend.solve_at_once(data, settings.l2, goal_for(len(data.x), "float64", settings.tol))


def _framed_leeway(
    leeway: Leeway, factor: Factor, target: int, intercept: float, high: Array
) -> float:
    scale, features = factor.moments.frame.scale, len(factor.norms)
    theta = units.to_user(scale, intercept, high[1 : features + 1], target)
    varying = factor.moments.variance[:features] > 0
    return leeway(theta, units.to_user(scale, 0.0, varying / factor.norms, target)[1:])


def solve(source: Source, settings: Settings, leeway: Leeway | None = None) -> list[Solution]:
    """The least-squares or ridge solution for each target; of several, the shortest.

    With `leeway`, what the caller derives from theta reaches the goal too.
    """
    features, intercept, dtype = source.features, settings.intercept, settings.dtype
    goal = goal_for(source.rows, dtype, settings.tol)
    single = dtype == "float32" or source.prefers_single()
    if source.features > source.rows and not settings.l2 and leeway is None:
        moments = units.for_model(source.moments(), intercept, 0.0)
        rows = wide.row_space(source, moments, intercept)
        if rows and (least := wide.least_slopes(rows)):
            return _solutions(source, moments, *least)
    for factor in ladder.climb(source, intercept, settings.l2, single):
        found = []
        for target in range(source.targets):
            judge = partial(_framed_leeway, leeway, factor, target) if leeway else None
            found.append(refine(source, factor, features + target, intercept, goal, judge))
        if all(one.reached for one in found):
            break
    if factor.dependence is not None:
        shortener = Shortener(source, factor, factor.dependence, intercept)
        with thread_limit.for_lapack(features):
            found = [shortener.shorten(one, target) for target, one in enumerate(found)]
    return _solutions(source, factor.moments, factor.rank, found, factor.dependence)


def _solutions(
    source: Source, moments: Moments, rank: int, found: list[Refined],
    dependence: Dependence | None = None,
) -> list[Solution]:  # fmt: skip
    to_user, frame, solutions = source.compile(units.to_user), moments.frame, []
    for target, (constant, high, low, _) in enumerate(found):
        theta = to_user(frame.scale, constant, high[1 : source.features + 1], target)
        model = FramedModel(frame, high, low, target)
        solutions.append(Solution(units.require_finite(theta), rank, moments, model, dependence))
    return solutions


def squared_error(source: Source, model: FramedModel, intercept: bool, l2: float = 0.0) -> float:
    """The mean squared error of a model that was solved for, in its frame's scale."""
    moments = units.for_model(source.moments(), intercept, l2)
    high, low, exact = model.high, model.low, True
    slopes = high[1:]
    same_frame = np.array_equal(moments.frame, model.frame)
    if same_frame and moments.complete and moments.rows > SMALL_ROWS:
        error = slopes @ moments.covariance @ slopes + (high[0] + slopes @ moments.offset) ** 2
        rounding = SAFETY * DOUBLE * (np.abs(slopes) @ np.sqrt(moments.variance)) ** 2
        if rounding < _SQUARED_ERROR_GOAL * error:
            return float(error)
        # A pass in float64 loses only the root of what the moments lose.
        exact = not rounding < 0.1 * error or DOUBLE * rounding > _SQUARED_ERROR_GOAL**2 * error
    product = source.gram_product(model.frame, (high, low), exact)[0]
    return max(float(product @ high), 0.0) / moments.weight
