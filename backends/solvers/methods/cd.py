"""Cyclic coordinate descent on the residual: exact steps, or gradient steps at a given rate.

An epoch reads each column at most once. Its gradient is the slopes that it met on its way.
"""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import Method, Setup, Tuning
from linbench.backends.solvers.iterative.penalties import proximal_step
from linbench.backends.solvers.iterative.state import Run, State, measured, moved


class Rates(NamedTuple):
    each: Native
    steepest: float  # a step changes no coordinate's slope by more than this times its length


class Sweep(NamedTuple):
    residual: Native
    # The most that a slope can have changed since `measure`: as each was last found, then now.
    drift: Native


def stepped(run: Run, column: Any, rate: Any, slope: Any, theta: Native) -> Any:
    """One coordinate's value after its step."""
    l2, low, high = run.constants.penalty
    read = slope, l2[column], low[column], high[column]
    return proximal_step(run, rate, (theta[column],), read)[0]


def _cleared(run: Run, numbers: Any, changed: Any, read: Any) -> Any:
    return (0.0 * changed[0],)


def _with_loss(run: Run, state: State) -> State:
    loss = run.ops.dot(state.own.residual, state.own.residual) / (2 * run.design.rows)
    return measured(state, state.gradient, state.own, loss)


def measure(run: Run, state: State) -> State:
    residual = run.ops.residual(run.design, state.theta, state.own.residual)
    gradient = run.ops.correlate(run.design, residual, state.gradient)
    (drift,) = run.ops.update(_cleared, run, 0.0, (state.own.drift,), (state.own.drift,))
    return _with_loss(run, moved(state, state.theta, gradient, Sweep(residual, drift)))


def _may_move(run: Run, column: Any, theta: Native, slope: Any, doubt: Any) -> Any:
    """Unless the penalty holds it at zero for any slope within `doubt` of this one."""
    _, low, high = run.constants.penalty
    return (theta[column] != 0) | (slope + high[column] <= doubt) | (slope + low[column] >= -doubt)


def _column_step(run: Run, column: Any, state: State) -> State:
    ops, rates, gradient, (residual, drift) = run.ops, run.constants.own, state.gradient, state.own
    size = len(gradient)
    new = stepped(run, column, rates.each[column], gradient[column], state.theta)
    change, following, wanted = new - state.theta[column], (column + 1) % size, True
    theta = ops.put(state.theta, column, new)
    if run.switches.penalised and ops.branches:
        now, then = drift[size] + rates.steepest * abs(change), drift[following]
        wanted = _may_move(run, following, theta, gradient[following], now - then)
        drift = ops.put(ops.put(drift, following, ops.choose(wanted, now, then)), size, now)
    residual, slope = ops.column_step(run.design, column, change, residual, following, wanted)
    gradient = ops.put(gradient, following, ops.choose(wanted, slope, gradient[following]))
    return moved(state, theta, gradient, Sweep(residual, drift))


def step(run: Run, state: State) -> State:
    return _with_loss(run, run.ops.sweep(len(state.theta), _column_step, run, state))


def coordinate_rates(setup: Setup) -> Native:
    problem, rate = setup.problem, setup.problem.settings.learning_rate
    exact = (problem.diagonal > 0) / (problem.diagonal + (problem.diagonal == 0))
    return problem.vector(exact if rate is None else np.full(problem.size, rate))


def tune(setup: Setup) -> Tuning:
    return Tuning(Rates(coordinate_rates(setup), setup.problem.steepest))


def own_state(setup: Setup) -> Sweep:
    return Sweep(setup.zeros(setup.problem.moments.rows), setup.zeros(setup.problem.size + 1))


METHOD = Method(step, tune, own_state, measure, recurrent=True, lags=True)
