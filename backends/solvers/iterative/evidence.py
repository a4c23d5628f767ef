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
# A smaller gradient has no square.
_UNDERFLOW = {name: float(np.finfo(name).tiny) ** 0.5 for name in _EPSILON}


def allowed_error(problem: Problem) -> tuple[float, float]:
    """A relative part, and an absolute one that lets a theta of zero converge."""
    settings = problem.settings
    # On the way to `stop_cost`, converging only serves to show that it is out of reach.
    tolerance = settings.tolerance * (1.0 if settings.stop_cost is None else 1e-4)
    return tolerance, 4 * _EPSILON[settings.dtype] * (2 * problem.zero_cost or 1.0) ** 0.5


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

    def is_within_tol(self) -> bool:
        """By finding the optimum, which takes passes over the rows."""
        problem, optimum = self.problem, self.optimum()
        error = self.theta - problem.from_user(optimum.theta[1 - problem.first_slope :])
        varying = problem.moments.variance[:-1] > 0
        if problem.first_slope and (problem.settings.standardize or not varying.all()):
            error[0] = self.gradient[0]  # the mean residual, which no rounded theta obscures
        error[problem.first_slope :] *= varying
        return optimum.reached and float(np.linalg.norm(error)) <= self._errors()[0]
