"""What an iterative run's state shows about its distance from the optimum."""

from typing import NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array
from linbench.backends.solvers.direct.refinement import SAFETY
from linbench.backends.solvers.iterative.optimum import Optimum, find_optimum
from linbench.backends.solvers.iterative.problem import Problem
from linbench.backends.solvers.units import for_model

_EPSILON = {name: float(np.finfo(name).eps) for name in ("float32", "float64")}
_ROUNDINGS = 4
# A smaller gradient has no square.
_UNDERFLOW = {name: float(np.finfo(name).tiny) ** 0.5 for name in _EPSILON}


def allowed_error(problem: Problem) -> tuple[float, float]:
    """A relative part, and an absolute one that lets a theta of zero converge."""
    settings = problem.settings
    # On the way to `stop_cost`, converging only serves to show that it is out of reach.
    tolerance = settings.tolerance * (1.0 if settings.stop_cost is None else 1e-4)
    return tolerance, _ROUNDINGS * _EPSILON[settings.dtype] * (2 * problem.zero_cost or 1.0) ** 0.5


class Evidence(NamedTuple):
    problem: Problem
    theta: Array
    gradient: Array  # of the squared error alone

    def _errors(self) -> tuple[float, float]:
        """The error allowed in theta, and about the most by which a computed gradient errs."""
        problem, (relative, absolute) = self.problem, allowed_error(self.problem)
        size, steepest = float(self.theta @ self.theta) ** 0.5, problem.steepest
        terms = size * steepest + (2 * problem.zero_cost * steepest) ** 0.5
        rounding = SAFETY * _EPSILON[problem.settings.dtype] / 2 * terms if size else 0.0
        return relative * size + absolute, max(rounding, _UNDERFLOW[problem.settings.dtype])

    def shortfall(self, least: float) -> float:
        """How many times too large the gradient is, without l1 or a bound."""
        size = float(np.linalg.norm(self.gradient + self.problem.l2 * self.theta))
        return size / max(self._errors()[0] * least, 1e-300)

    def rounding_matters(self, least: float) -> bool:
        """Whether rounding alone could have passed the driver's test."""
        allowed, rounding = self._errors()
        return not (least > 0 and rounding <= allowed * least)

    def least_curvature(self) -> float:
        """Among the coefficients that are not zero, or that the allowed error could set free."""
        problem, gradient, (allowed, rounding) = self.problem, self.gradient, self._errors()
        margin = 2 * (allowed * problem.steepest + rounding)
        loose = (gradient + problem.high < margin) | (gradient + problem.low > -margin)
        with forks.PutOff():
            if problem.settings.finishes_directly:
                return problem.plain_least_curvature(loose | (self.theta != 0))
            return problem.least_curvature(loose | (self.theta != 0))

    def optimum(self) -> Optimum:
        problem = self.problem
        slopes = problem.to_user(problem.framed(self.theta))[problem.first_slope :]
        source, settings, moments = problem.source, problem.settings, problem.moments
        if not moments.complete:  # `cd` may have put them off
            moments = for_model(source.moments(), settings.intercept, settings.l2)
        return find_optimum(source, moments, settings, slopes)

    def excess(self) -> float:
        """How many times too large the error is. Finding the optimum takes passes over the rows."""
        problem, optimum = self.problem, self.optimum()
        if not optimum.reached:
            return np.inf
        error = self.theta - problem.from_user(optimum.theta[1 - problem.first_slope :])
        if not problem.settings.standardize:
            return self._excess_once_standardised(error)
        if problem.first_slope:
            error[0] = self.gradient[0]  # the mean residual, which no rounded theta obscures
        error[problem.first_slope :] *= problem.moments.variance[:-1] > 0
        return float(np.linalg.norm(error)) / self._errors()[0]

    def _excess_once_standardised(self, error: Array) -> float:
        """In the data's own units, the intercept or one large slope would hide the others."""
        problem, spread = self.problem, self.problem.target_spread
        rounding = _ROUNDINGS * _EPSILON[problem.settings.dtype]
        if spread:
            size = float(np.linalg.norm(self.theta * problem.spreads)) or spread
        else:  # a constant target has only its level to go by
            size = (2 * problem.zero_cost or 1.0) ** 0.5
        # No theta can put the mean prediction nearer than its own terms' rounding.
        level = abs(problem.means @ error) - rounding * np.abs(problem.means * self.theta).sum()
        distance = np.linalg.norm(np.append(error * problem.spreads, max(level, 0.0)))
        return float(distance / (allowed_error(problem)[0] * size + rounding * spread))
