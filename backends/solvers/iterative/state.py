"""What the iterative solvers carry. Plain tuples, so that Numba and JAX can compile over them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from linbench.backends.data import Native

RUNNING, CONVERGED, REACHED_COST, DIVERGED = range(4)
PLAIN, MOMENTUM, ADAM = range(3)


class Switches(NamedTuple):
    """Choices that hold for a whole run. JAX compiles them in."""

    rule: int
    penalised: bool
    tested: bool  # whether to test for convergence at all
    inverted: bool  # whether `Plan.inverse` is there to give the exact distance


class Method(NamedTuple):
    evaluate: Callable[..., "State"]
    epoch: Callable[..., "State"]
    switches: Switches


class Plan(NamedTuple):
    """A run's numbers, in the standardised problem's units."""

    until: int  # the epoch at which to hand back to the caller
    rate: float
    decay: float  # the rate falls once `decay` times the count of epoch pairs passes one
    momentum: float
    epsilon: float  # Adam's
    relative: float  # converged when distance <= relative * |theta| + absolute
    absolute: float
    stop_cost: float
    zero_cost: float  # the cost at theta = 0
    growth: float  # a cost this many times its start means divergence
    batches: int
    fill: float  # the mean batch's share of a full one
    steps: Native  # each coordinate's rate
    l2: Native
    low: Native  # low and high bound the penalty's slope at zero: -l1 and l1,
    high: Native  # or minus infinity and l1 for a coefficient that may not be negative
    inverse: Native


class State(NamedTuple):
    theta: Native
    gradient: Native  # of the squared error alone
    first: Native  # the running moments of momentum and Adam
    second: Native
    residual: Native  # of the coordinate walks
    epoch: Any
    cost: Any
    ceiling: Any
    status: Any


class Run(NamedTuple):
    ops: Any  # the backend's kernels
    evaluate: Callable[..., State]
    epoch: Callable[..., State]
    switches: Switches
    design: Native
    plan: Plan


# Numba has no `_replace`.


def moved(state: State, theta: Native, first: Native, second: Native, residual: Native) -> State:
    _, gradient, _, _, _, epoch, cost, ceiling, status = state
    return State(theta, gradient, first, second, residual, epoch, cost, ceiling, status)


def measured(state: State, gradient: Native, residual: Native, cost: Any) -> State:
    theta, _, first, second, _, epoch, _, ceiling, status = state
    return State(theta, gradient, first, second, residual, epoch, cost, ceiling, status)


def judged(state: State, epoch: Any, cost: Any, ceiling: Any, status: Any) -> State:
    theta, gradient, first, second, residual, _, _, _, _ = state
    return State(theta, gradient, first, second, residual, epoch, cost, ceiling, status)
