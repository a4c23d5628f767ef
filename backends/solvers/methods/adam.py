"""Adam (Kingma and Ba, 2015), on the whole batch."""

from typing import Any, NamedTuple

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.method import Method, Setup, Tuning, measure_rows
from linbench.backends.solvers.iterative.penalties import smooth_slope
from linbench.backends.solvers.iterative.state import Run, State, moved

_BETA_2 = 0.999


class Hyperparameters(NamedTuple):
    rate: float
    beta_1: float
    epsilon: float


class Averages(NamedTuple):
    first: Native
    second: Native


def _rule(run: Run, corrected: Any, changed: Any, read: Any) -> Any:
    (rate, second_correction), own = corrected, run.constants.own
    (theta, first, second), (slope, l2) = changed, read
    slope = smooth_slope(run, theta, slope, l2)
    first = first + (1 - own.beta_1) * (slope - first)
    second = _BETA_2 * second + (1 - _BETA_2) * slope * slope
    return theta - rate * first / (second**0.5 / second_correction + own.epsilon), first, second


def step(run: Run, state: State) -> State:
    own, steps = run.constants.own, state.epoch + 1.0
    corrected = own.rate / (1 - own.beta_1**steps), (1 - _BETA_2**steps) ** 0.5
    changed = state.theta, state.own.first, state.own.second
    read = state.gradient, run.constants.penalty[0]
    theta, first, second = run.ops.update(_rule, run, corrected, changed, read)
    return measure_rows(run, moved(state, theta, state.gradient, Averages(first, second)))


def tune(setup: Setup) -> Tuning:
    settings = setup.problem.settings
    beta_1 = 0.9 if settings.momentum is None else settings.momentum
    own = Hyperparameters(settings.learning_rate or 0.1, beta_1, 1e-8)
    if settings.learning_rate is None:
        # Near the optimum Adam becomes momentum at the rate `rate / epsilon`. With the usual
        # tiny epsilon that is unstable and it never settles; this one stays inside the limit.
        own = own._replace(epsilon=own.rate / ((1 + beta_1) / (1 - beta_1) / setup.greatest))
    return Tuning(own, growth=1e12, swings_for=max(25 / (1 - beta_1), 1 / (1 - _BETA_2)))


METHOD = Method(step, tune, lambda setup: Averages(setup.zeros(), setup.zeros()))
