"""The penalty's part in a step, a cost and a stopping test, each written for one element."""

from typing import Any

from linbench.backends.solvers.iterative.state import Run


def smooth_slope(run: Run, theta: Any, slope: Any, l2: Any) -> Any:
    return slope + l2 * theta if run.switches.penalised else slope


def proximal_step(run: Run, rate: Any, changed: Any, read: Any) -> Any:
    """A gradient step, then the proximal step of l1 and the bound, which gives exact zeros."""
    (theta,), (slope, l2, low, high) = changed, read
    value = theta - rate * smooth_slope(run, theta, slope, l2)
    if run.switches.penalised:
        value = value - run.ops.clip(value, rate * low, rate * high)
    return (value,)


def cost(run: Run, read: Any) -> Any:
    theta, l2, _, high = read
    return high * abs(theta) + 0.5 * l2 * theta * theta


def squared_kkt_residual(run: Run, read: Any) -> Any:
    """Zero just where the optimality conditions hold; without l1 or a bound, the gradient."""
    theta, slope, l2, low, high = read
    slope = slope + l2 * theta
    violation = slope + run.ops.clip(theta - slope, low, high)
    return violation * violation
