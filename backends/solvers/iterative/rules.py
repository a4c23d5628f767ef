"""Update rules and penalty terms, written for one element of theta.

Array libraries apply them to whole vectors; Python and Numba apply them in a loop, which
spares Numba every temporary.
"""

from typing import Any

from linbench.backends.solvers.iterative.state import ADAM, MOMENTUM, Run, State

_ADAM_SECOND = 0.999


def shrink(run: Run, value: Any, rate: Any, low: Any, high: Any) -> Any:
    """The proximal step of the l1 penalty and the bound. It gives exact zeros."""
    return value - run.ops.clip(value, rate * low, rate * high)


def plain(run: Run, rate: Any, element: Any, penalty: Any) -> Any:
    theta, slope, first, second = element
    if run.switches.penalised:
        l2, low, high = penalty
        return shrink(run, theta - rate * (slope + l2 * theta), rate, low, high), first, second
    return theta - rate * slope, first, second


def stochastic(run: Run, rate: Any, element: Any, penalty: Any) -> Any:
    """A short last batch leaves an epoch less data, so the ridge must be lighter to match."""
    theta, slope, first, second = element
    return theta - rate * _smooth_slope(run, theta, slope, penalty[0], run.plan.fill), first, second


def _smooth_slope(run: Run, theta: Any, slope: Any, l2: Any, share: Any) -> Any:
    return slope + share * l2 * theta if run.switches.penalised else slope


def heavy_ball(run: Run, rate: Any, element: Any, penalty: Any) -> Any:
    """Polyak (1964), in the form that `torch.optim.SGD` uses."""
    theta, slope, velocity, second = element
    velocity = run.plan.momentum * velocity + _smooth_slope(run, theta, slope, penalty[0], 1.0)
    return theta - rate * velocity, velocity, second


def adam(run: Run, rates: Any, element: Any, penalty: Any) -> Any:
    """Kingma and Ba (2015), with the bias corrections already in `rates`."""
    theta, slope, first, second = element
    rate, second_correction = rates
    slope = _smooth_slope(run, theta, slope, penalty[0], 1.0)
    first = first + (1 - run.plan.momentum) * (slope - first)
    second = _ADAM_SECOND * second + (1 - _ADAM_SECOND) * slope * slope
    size = second**0.5 / second_correction + run.plan.epsilon
    return theta - rate * first / size, first, second


def apply_rule(run: Run, state: State) -> State:
    """One step from `state.gradient`, by the run's rule."""
    plan = run.plan
    if run.switches.rule == ADAM:
        steps = state.epoch + 1.0
        rates = plan.rate / (1 - plan.momentum**steps), (1 - _ADAM_SECOND**steps) ** 0.5
        return run.ops.update(adam, run, rates, state)
    if run.switches.rule == MOMENTUM:
        return run.ops.update(heavy_ball, run, plan.rate, state)
    return run.ops.update(plain, run, plan.rate, state)


def penalty_cost(run: Run, theta: Any, slope: Any, penalty: Any) -> Any:
    l2, _, high = penalty
    return high * abs(theta) + 0.5 * l2 * theta * theta


def squared_kkt_residual(run: Run, theta: Any, slope: Any, penalty: Any) -> Any:
    """Zero just where the optimality conditions hold; without l1 or a bound, the gradient."""
    l2, low, high = penalty
    slope = slope + l2 * theta
    violation = slope + run.ops.clip(theta - slope, low, high)
    return violation * violation
