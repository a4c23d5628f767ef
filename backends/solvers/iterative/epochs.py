"""The ways to walk the data once, and to measure the gradient and cost after each walk."""

from typing import Any

from linbench.backends.solvers.iterative import rules
from linbench.backends.solvers.iterative.state import Run, State, measured, moved


def evaluate_rows(run: Run, state: State) -> State:
    gradient, loss = run.ops.gradient(run.design, state.theta, state.gradient)
    return measured(state, gradient, state.residual, loss)


def evaluate_columns(run: Run, state: State) -> State:
    # A fresh residual each epoch keeps the in-place updates' rounding from building up.
    residual = run.ops.residual(run.design, state.theta, state.residual)
    gradient = run.ops.correlate(run.design, residual, state.gradient)
    loss = run.ops.dot(residual, residual) / (2 * run.design.rows)
    return measured(state, gradient, residual, loss)


def evaluate_gram(run: Run, state: State) -> State:
    # The design is (X'X / n, X'y / n), so its residual is the gradient.
    ops, theta = run.ops, state.theta
    gradient = ops.residual(run.design, theta, state.residual)
    loss = run.plan.zero_cost + 0.5 * (ops.dot(theta, gradient) - ops.dot(theta, run.design.y))
    return measured(state, gradient, gradient, loss)


def whole_epoch(run: Run, state: State) -> State:
    """One step on the gradient that the last evaluation left."""
    return rules.apply_rule(run, state)


def _batch_step(run: Run, position: Any, state: State) -> State:
    ops, plan = run.ops, run.plan
    # Walking back over the same batches cancels the first-order bias of their order
    # (Rajput, Lee and Papailiopoulos, 2022), so both epochs of a pair share one rate.
    index = position + state.epoch % 2 * (plan.batches - 1 - 2 * position)
    slowdown = plan.decay * (state.epoch // 2 + 1)
    rate = plan.rate / ops.choose(slowdown > 1, slowdown, 1.0)
    gradient = ops.batch_gradient(run.design, index, state.theta, state.gradient)
    return ops.update(
        rules.stochastic, run, rate, measured(state, gradient, state.residual, state.cost)
    )


def batch_epoch(run: Run, state: State) -> State:
    return run.ops.sweep(run.plan.batches, _batch_step, run, state)


def _move_coordinate(run: Run, column: Any, slope: Any, state: State) -> State:
    ops, plan, old = run.ops, run.plan, state.theta[column]
    penalty = plan.l2[column], plan.low[column], plan.high[column]
    new = rules.plain(run, plan.steps[column], (old, slope, 0.0, 0.0), penalty)[0]
    residual = ops.column_add(run.design, column, new - old, state.residual)
    return moved(state, ops.put(state.theta, column, new), state.first, state.second, residual)


def _column_step(run: Run, column: Any, state: State) -> State:
    slope = run.ops.column_dot(run.design, column, state.residual)
    return _move_coordinate(run, column, slope, state)


def column_epoch(run: Run, state: State) -> State:
    return run.ops.sweep(len(state.theta), _column_step, run, state)


def _gram_step(run: Run, column: Any, state: State) -> State:
    return _move_coordinate(run, column, state.residual[column], state)


def gram_epoch(run: Run, state: State) -> State:
    return run.ops.sweep(len(state.theta), _gram_step, run, state)
