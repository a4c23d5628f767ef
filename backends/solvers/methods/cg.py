"""Conjugate gradients on the normal equations (Hestenes and Stiefel, 1952).

The gradient is affine in theta, so its change along a direction is the Hessian times that
direction. One gradient at a probe thus gives a whole step, from one pass over the data.
"""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import Method, Setup, Tuning, measure_rows
from linbench.backends.solvers.iterative.penalties import smooth_slope
from linbench.backends.solvers.iterative.state import Run, State, measured, moved


class Bounds(NamedTuple):
    typical: float  # theta's squared size, were it to explain the target
    flat: float  # any less curvature is a dependent direction's rounding
    tiny: float  # a squared length that is about to underflow


class Search(NamedTuple):
    direction: Native
    probe: Native
    image: Native  # the squared error's Hessian times the direction


def _turn(run: Run, beta: Any, changed: Any, read: Any) -> Any:
    (direction,), (theta, slope, l2) = changed, read
    return (beta * direction - smooth_slope(run, theta, slope, l2),)


def _probe(run: Run, reach: Any, changed: Any, read: Any) -> Any:
    theta, direction = read
    return (theta + reach * direction,)


def _difference(run: Run, reach: Any, changed: Any, read: Any) -> Any:
    return ((changed[0] - read[0]) / reach,)


def _move(run: Run, alpha: Any, changed: Any, read: Any) -> Any:
    (theta, slope), (direction, image) = changed, read
    return theta + alpha * direction, slope + alpha * image


def _along(run: Run, read: Any) -> Any:
    direction, theta, slope, l2 = read
    return direction * smooth_slope(run, theta, slope, l2)


def _squared_slope(run: Run, read: Any) -> Any:
    theta, slope, l2 = read
    return smooth_slope(run, theta, slope, l2) ** 2


def _quotient(run: Run, usable: Any, above: Any, below: Any) -> Any:
    return run.ops.choose(usable, above / run.ops.choose(usable, below, 1.0), 0.0)


def _turned(run: Run, state: State, beta: Any) -> State:
    own, read = state.own, (state.theta, state.gradient, run.constants.penalty[0])
    (direction,) = run.ops.update(_turn, run, beta, (own.direction,), read)
    return moved(state, state.theta, state.gradient, Search(direction, own.probe, own.image))


def measure(run: Run, state: State) -> State:
    return _turned(run, measure_rows(run, state), 0.0)


def step(run: Run, state: State) -> State:
    ops, bounds, l2 = run.ops, run.constants.own, run.constants.penalty[0]
    theta, gradient, (direction, probe, image) = state.theta, state.gradient, state.own
    length, before = (
        ops.dot(direction, direction),
        ops.total(_squared_slope, run, (theta, gradient, l2)),
    )
    # A probe as far off as theta is large leaves the difference a gradient's own relative error.
    reach = (ops.dot(theta, theta) + bounds.typical) ** 0.5 / (length + bounds.tiny) ** 0.5
    (probe,) = ops.update(_probe, run, reach, (probe,), (theta, direction))
    image, loss = ops.gradient(run.design, probe, image)
    slope_at_probe = ops.dot(direction, image)
    (image,) = ops.update(_difference, run, reach, (image,), (gradient,))
    curvature = ops.total(_along, run, (direction, direction, image, l2))
    usable = (curvature > bounds.flat * length) & (length > bounds.tiny) & (before > bounds.tiny)
    alpha = _quotient(
        run, usable, -ops.total(_along, run, (direction, theta, gradient, l2)), curvature
    )
    back = alpha - reach
    loss = loss + back * (slope_at_probe + back * ops.dot(direction, image) / 2)
    theta, gradient = ops.update(_move, run, alpha, (theta, gradient), (direction, image))
    beta = _quotient(run, usable, ops.total(_squared_slope, run, (theta, gradient, l2)), before)
    state = measured(
        moved(state, theta, gradient, state.own), gradient, Search(direction, probe, image), loss
    )
    return _turned(run, state, beta)


def tune(setup: Setup) -> Tuning:
    problem = setup.problem
    typical = 2 * problem.zero_cost / (problem.steepest or 1.0) or 1.0
    limits = np.finfo(problem.settings.dtype)
    flat = max(setup.least / 4, 8 * float(limits.eps) * setup.greatest)
    return Tuning(
        Bounds(typical, flat, 1e3 * float(limits.tiny)),
        condition_power=0.5,
        # Exact arithmetic needs a step for each coefficient, and rounding some multiple of that.
        most_needed=50.0 * problem.size,
        # The error in the Hessian's norm falls at every step, but the gradient's size swings.
        swings_for=4.0 * problem.size,
    )


def own_state(setup: Setup) -> Search:
    return Search(setup.zeros(), setup.zeros(), setup.zeros())


METHOD = Method(step, tune, own_state, measure, recurrent=True)
