"""Cyclic coordinate descent on the residual: exact steps, or gradient steps at a given rate."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import Method, Setup, Tuning
from linbench.backends.solvers.iterative.penalties import proximal_step
from linbench.backends.solvers.iterative.state import Run, State, measured, moved


class Errors(NamedTuple):
    residual: Native


def move_coordinate(run: Run, column: Any, slope: Any, theta: Native, residual: Native) -> Any:
    """Theta and the design's residual after one coordinate's step."""
    (l2, low, high), old = run.constants.penalty, theta[column]
    read = slope, l2[column], low[column], high[column]
    (new,) = proximal_step(run, run.constants.own[column], (old,), read)
    residual = run.ops.column_add(run.design, column, new - old, residual)
    return run.ops.put(theta, column, new), residual


def measure(run: Run, state: State) -> State:
    # A fresh residual each epoch keeps the in-place updates' rounding from building up.
    residual = run.ops.residual(run.design, state.theta, state.own.residual)
    gradient = run.ops.correlate(run.design, residual, state.gradient)
    loss = run.ops.dot(residual, residual) / (2 * run.design.rows)
    return measured(state, gradient, Errors(residual), loss)


def _column_step(run: Run, column: Any, state: State) -> State:
    slope = run.ops.column_dot(run.design, column, state.own.residual)
    theta, residual = move_coordinate(run, column, slope, state.theta, state.own.residual)
    return moved(state, theta, state.gradient, Errors(residual))


def step(run: Run, state: State) -> State:
    return measure(run, run.ops.sweep(len(state.theta), _column_step, run, state))


def tune(setup: Setup) -> Tuning:
    """The constants are each coordinate's rate."""
    problem, rate = setup.problem, setup.problem.settings.learning_rate
    exact = (problem.diagonal > 0) / (problem.diagonal + (problem.diagonal == 0))
    return Tuning(problem.vector(exact if rate is None else np.full(problem.size, rate)))


METHOD = Method(step, tune, lambda setup: Errors(setup.zeros(setup.problem.moments.rows)), measure)
