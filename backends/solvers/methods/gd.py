"""Batch gradient descent; under l1 or a bound, proximal gradient descent (ISTA)."""

from linbench.backends.solvers.iterative.method import Method, Setup, Tuning, measure_rows
from linbench.backends.solvers.iterative.penalties import proximal_step
from linbench.backends.solvers.iterative.state import Run, State, moved


def step(run: Run, state: State) -> State:
    read = (state.gradient,) + run.constants.penalty
    (theta,) = run.ops.update(proximal_step, run, run.constants.own, (state.theta,), read)
    return measure_rows(run, moved(state, theta, state.gradient, state.own))


def tune(setup: Setup) -> Tuning:
    settings, least, greatest = setup.problem.settings, setup.least, setup.greatest
    best = 1 / greatest if settings.nonsmooth else 2 / (greatest + max(least, 0.01 * greatest))
    return Tuning(settings.learning_rate or best)


METHOD = Method(step, tune)
