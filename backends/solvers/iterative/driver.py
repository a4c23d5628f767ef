"""The one loop, with the one stopping test and the one divergence test."""

from typing import Any

from linbench.backends.solvers.iterative import rules
from linbench.backends.solvers.iterative.state import (
    CONVERGED,
    DIVERGED,
    REACHED_COST,
    RUNNING,
    Run,
    State,
    judged,
)


def _squared_distance(run: Run, state: State) -> Any:
    """The size of the gradient or KKT residual, or of the error itself where that is known."""
    ops = run.ops
    if run.switches.inverted:
        error = ops.residual(run.plan.inverse, state.gradient, state.first)
        return ops.dot(error, error)
    if run.switches.penalised:
        return ops.total(rules.squared_kkt_residual, run, state.theta, state.gradient)
    return ops.dot(state.gradient, state.gradient)


def _judge(run: Run, state: State, epoch: Any) -> State:
    ops, plan = run.ops, run.plan
    state = run.evaluate(run, state)
    cost = state.cost
    if run.switches.penalised:
        cost = cost + ops.total(rules.penalty_cost, run, state.theta, state.gradient)
    start = ops.choose(cost > plan.zero_cost, cost, plan.zero_cost)
    ceiling = ops.choose(epoch == 0, plan.growth * start + 1e-30, state.ceiling)
    status = RUNNING
    if run.switches.tested:
        allowed = plan.relative * ops.dot(state.theta, state.theta) ** 0.5 + plan.absolute
        status = ops.choose(_squared_distance(run, state) ** 0.5 <= allowed, CONVERGED, status)
    status = ops.choose(cost <= plan.stop_cost, REACHED_COST, status)
    # Written this way round so that a cost of NaN counts as divergence.
    status = ops.choose(cost < ceiling, status, DIVERGED)
    return judged(state, epoch, cost, ceiling, status)


def _going(run: Run, state: State) -> Any:
    return (state.status == RUNNING) & (state.epoch < run.plan.until)


def _step(run: Run, state: State) -> State:
    return _judge(run, run.epoch(run, state), state.epoch + 1)


def advance(run: Run, state: State) -> State:
    """Run epochs until a test ends the run or `plan.until` is reached."""
    return run.ops.repeat(_going, _step, run, _judge(run, state, state.epoch))
