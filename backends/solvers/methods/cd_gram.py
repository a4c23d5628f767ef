"""Coordinate descent by covariance updates (Friedman, Hastie and Tibshirani, 2010).

The design is (X'X / n, X'y / n), so its residual is the gradient.
"""

from typing import Any

from linbench.backends.solvers.iterative.method import Method, Setup, Tuning
from linbench.backends.solvers.iterative.state import Run, State, measured, moved
from linbench.backends.solvers.methods.cd import coordinate_rates, stepped


def measure(run: Run, state: State) -> State:
    ops, theta = run.ops, state.theta
    gradient = ops.residual(run.design, theta, state.gradient)
    loss = run.constants.zero_cost + (ops.dot(theta, gradient) - ops.dot(theta, run.design.y)) / 2
    return measured(state, gradient, state.own, loss)


def _column_step(run: Run, column: Any, state: State) -> State:
    new = stepped(run, column, run.constants.own[column], state.gradient[column], state.theta)
    gradient = run.ops.column_add(run.design, column, new - state.theta[column], state.gradient)
    return moved(state, run.ops.put(state.theta, column, new), gradient, state.own)


def step(run: Run, state: State) -> State:
    return measure(run, run.ops.sweep(len(state.theta), _column_step, run, state))


def tune(setup: Setup) -> Tuning:
    return Tuning(coordinate_rates(setup))


METHOD = Method(step, tune, measure=measure)
