"""The heavy ball method (Polyak, 1964), in the form that `torch.optim.SGD` uses."""

from typing import Any, NamedTuple

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import Method, Setup, Tuning, measure_rows
from linbench.backends.solvers.iterative.penalties import smooth_slope
from linbench.backends.solvers.iterative.state import Run, State, moved


class Rates(NamedTuple):
    rate: float
    momentum: float


class Ball(NamedTuple):
    velocity: Native


def _rule(run: Run, rates: Rates, changed: Any, read: Any) -> Any:
    (theta, velocity), (slope, l2) = changed, read
    velocity = rates.momentum * velocity + smooth_slope(run, theta, slope, l2)
    return theta - rates.rate * velocity, velocity


def step(run: Run, state: State) -> State:
    changed, read = (state.theta, state.own.velocity), (state.gradient, run.constants.penalty[0])
    theta, velocity = run.ops.update(_rule, run, run.constants.own, changed, read)
    return measure_rows(run, moved(state, theta, state.gradient, Ball(velocity)))


def tune(setup: Setup) -> Tuning:
    settings, greatest = setup.problem.settings, setup.greatest
    momentum = 0.9 if settings.momentum is None else settings.momentum
    rates = Rates(settings.learning_rate or 1 / greatest, momentum)
    if settings.learning_rate is None and settings.momentum is None:
        # Polyak's optimum, for a slightly wider spectrum so that rounding cannot unsettle it.
        slow, fast = max(setup.least, 1e-12 * greatest) ** 0.5, (1.001 * greatest) ** 0.5
        rates = Rates(4 / (fast + slow) ** 2, ((fast - slow) / (fast + slow)) ** 2)
    growth = 10 / (1 - rates.momentum) ** 2
    return Tuning(rates, growth, condition_power=0.5, swings_for=25 / (1 - momentum))


METHOD = Method(step, tune, lambda setup: Ball(setup.zeros()))
