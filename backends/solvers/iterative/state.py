"""What the loop carries. Plain tuples, so that Numba and JAX can compile over them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from linbench.backends.data import Native
from linbench.backends.ops import Ops

RUNNING, UNMEASURED, CONVERGED, REACHED_COST, DIVERGED = range(5)


class Switches(NamedTuple):
    """Choices that hold for a whole run. JAX compiles them in."""

    penalised: bool
    tested: bool  # whether to test for convergence at all


class Program(NamedTuple):
    """All that a backend compiles the driver for: a `Method`'s loop functions, and the switches."""

    measure: Callable[..., "State"]
    step: Callable[..., "State"]
    squared_distance: Callable[..., Any]
    switches: Switches


class Constants(NamedTuple):
    """A run's numbers, in the standardised problem's units."""

    until: int  # the epoch at which to hand back to the host
    relative: float  # converged when distance <= relative * |theta| + absolute
    absolute: float
    stop_cost: float
    zero_cost: float  # the cost at theta = 0
    growth: float  # a cost this many times its start means divergence
    sweep_length: int  # an epoch's batches or coordinates, or else one
    # l2, then the bounds on the penalty's slope at zero: -l1 and l1, or minus infinity and l1 for
    # a coefficient that may not be negative.
    penalty: tuple[Native, Native, Native]
    own: Any  # the method's


class State(NamedTuple):
    theta: Native
    gradient: Native  # of the squared error alone
    own: Any  # the method's vectors, in a tuple of its own type
    epoch: Any
    cost: Any  # a method leaves the squared error's share, and the driver adds the penalty
    ceiling: Any
    status: Any


class Run(NamedTuple):
    ops: Ops
    measure: Callable[..., State]
    step: Callable[..., State]
    squared_distance: Callable[..., Any]
    switches: Switches
    design: Native
    constants: Constants


# Numba has no `_replace`.


def moved(state: State, theta: Native, gradient: Native, own: Any) -> State:
    return State(theta, gradient, own, state.epoch, state.cost, state.ceiling, state.status)


def measured(state: State, gradient: Native, own: Any, cost: Any) -> State:
    return State(state.theta, gradient, own, state.epoch, cost, state.ceiling, state.status)


def judged(state: State, epoch: Any, cost: Any, ceiling: Any, status: Any) -> State:
    return State(state.theta, state.gradient, state.own, epoch, cost, ceiling, status)
