"""The one loop, with the one stopping test and the one divergence test."""

from typing import Any

from linbench.backends.solvers.iterative import penalties
from linbench.backends.solvers.iterative.state import (
    CONVERGED,
    DIVERGED,
    REACHED_COST,
    RUNNING,
    UNMEASURED,
    Run,
    State,
    judged,
)


def _judge(run: Run, state: State) -> State:
    ops, constants, cost = run.ops, run.constants, state.cost
    start = ops.choose(cost > constants.zero_cost, cost, constants.zero_cost)
    ceiling = ops.choose(state.epoch == 0, constants.growth * start + 1e-30, state.ceiling)
    status = RUNNING
    if run.switches.tested:
        allowed = constants.relative * ops.dot(state.theta, state.theta) ** 0.5 + constants.absolute
        status = ops.choose(run.squared_distance(run, state) ** 0.5 <= allowed, CONVERGED, status)
    status = ops.choose(cost <= constants.stop_cost, REACHED_COST, status)
    # Written this way round so that a cost of NaN counts as divergence.
    status = ops.choose(cost < ceiling, status, DIVERGED)
    return judged(state, state.epoch, cost, ceiling, status)


def _with_penalty(run: Run, state: State, epoch: Any) -> State:
    cost = state.cost
    if run.switches.penalised:
        cost = cost + run.ops.total(penalties.cost, run, (state.theta,) + run.constants.penalty)
    return judged(state, epoch, cost, state.ceiling, RUNNING)


def _unmeasured(run: Run, state: State) -> Any:
    return state.status == UNMEASURED


def _measure(run: Run, state: State) -> State:
    return _with_penalty(run, run.measure(run, state), state.epoch)


def _going(run: Run, state: State) -> Any:
    return (state.status == RUNNING) & (state.epoch < run.constants.until)


def _step(run: Run, state: State) -> State:
    return _judge(run, _with_penalty(run, run.step(run, state), state.epoch + 1))


def advance(run: Run, state: State) -> State:
    """Run epochs until a test ends the run or `constants.until` is reached."""
    state = run.ops.once(_unmeasured, _measure, run, state)
    return run.ops.repeat(_going, _step, run, _judge(run, state))
