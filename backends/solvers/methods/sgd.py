"""Mini-batch stochastic gradient descent, over batches in one seeded order."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import (
    Method,
    Setup,
    Tuning,
    measure_rows,
    squared_gradient,
)
from linbench.backends.solvers.iterative.penalties import smooth_slope
from linbench.backends.solvers.iterative.state import Run, State, moved


class Schedule(NamedTuple):
    rate: float
    decay: float  # the rate falls once `decay` times the count of epoch pairs passes one
    fill: float  # the mean batch's share of a full one
    inverse: Native  # of the Hessian, as a design; one by one if there is none


class Spare(NamedTuple):
    error: Native


def _rule(run: Run, rate: Any, changed: Any, read: Any) -> Any:
    """A short last batch leaves an epoch less data, so the ridge must be lighter to match."""
    (theta,), (slope, l2) = changed, read
    if run.switches.penalised:
        l2 = run.constants.own.fill * l2
    return (theta - rate * smooth_slope(run, theta, slope, l2),)


def _batch_step(run: Run, position: Any, state: State) -> State:
    ops, constants = run.ops, run.constants
    # Walking back over the same batches cancels the first-order bias of their order
    # (Rajput, Lee and Papailiopoulos, 2022), so both epochs of a pair share one rate.
    index = position + state.epoch % 2 * (constants.sweep_length - 1 - 2 * position)
    slowdown = constants.own.decay * (state.epoch // 2 + 1)
    rate = constants.own.rate / ops.choose(slowdown > 1, slowdown, 1.0)
    gradient = ops.batch_gradient(run.design, index, state.theta, state.gradient)
    (theta,) = ops.update(_rule, run, rate, (state.theta,), (gradient, constants.penalty[0]))
    return moved(state, theta, gradient, state.own)


def step(run: Run, state: State) -> State:
    return measure_rows(run, run.ops.sweep(run.constants.sweep_length, _batch_step, run, state))


def squared_distance(run: Run, state: State) -> Any:
    """The noise lies in the steep directions, where the gradient overstates the error."""
    inverse = run.constants.own.inverse
    if len(inverse.y) == 1:
        return squared_gradient(run, state)
    error = run.ops.residual(inverse, state.gradient, state.own.error)
    return run.ops.dot(error, error)


def tune(setup: Setup) -> Tuning:
    problem, backend, least = setup.problem, setup.problem.source.backend, setup.least
    settings, inverse = problem.settings, np.zeros((1, 1))
    rate, decay = settings.learning_rate or 1 / setup.greatest, 0.0
    if settings.learning_rate is None and setup.batches > 1:
        # Constant until the slowest direction has shrunk e**4 times, then falling as 1 / epoch.
        rate = 1 / (setup.greatest + backend.heaviest_row(setup.design) / setup.batch_size)
        decay = rate * setup.batches * least / 2
    invertible = problem.moments.complete and not settings.l2 and least >= 1e-6 * setup.greatest
    if settings.epochs is None and invertible:
        inverse = np.linalg.pinv(problem.gram, 1e-8, hermitian=True).astype(np.float64)
    fill = problem.moments.rows / (setup.batches * setup.batch_size)
    design = backend.square(inverse, np.zeros(len(inverse)), settings.dtype)
    schedule = Schedule(rate, decay, fill, design)
    return Tuning(schedule, growth=1e4, noisy=True, exact_distance=len(inverse) > 1)


METHOD = Method(step, tune, lambda setup: Spare(setup.zeros()), squared_distance=squared_distance)
