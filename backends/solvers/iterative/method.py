"""What a file in `solvers.methods` supplies, and the parts that most of them share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Native
from linbench.backends.solvers.iterative import penalties
from linbench.backends.solvers.iterative.problem import Problem
from linbench.backends.solvers.iterative.state import Run, State, measured


class Setup(NamedTuple):
    """What is known once the data is in place."""

    problem: Problem
    design: Native
    least: float  # curvatures; NaN with both `epochs` and a rate, which need neither
    greatest: float
    batch_size: int
    batches: int

    def zeros(self, size: int = 0) -> Native:
        """A fresh vector on the backend, by default of theta's size."""
        return self.problem.vector(np.zeros(size or self.problem.size))


class Tuning(NamedTuple):
    """A method's numbers for one run, and how to expect that run to go."""

    constants: Any  # becomes `Constants.own`
    growth: float = 2.0  # a cost this many times its start means divergence
    condition_power: float = 1.0  # the epochs needed grow as this power of the condition number
    most_needed: float = math.inf  # but are never more than this
    # Epochs for which the error may swing. With none, the pace only falls and can be extrapolated.
    swings_for: float = 0.0
    noisy: bool = False  # whether noise sets the pace in the end, and not the curvature
    exact_distance: bool = False  # whether `squared_distance` is the error's and not a gradient's


def measure_rows(run: Run, state: State) -> State:
    gradient, loss = run.ops.gradient(run.design, state.theta, state.gradient)
    return measured(state, gradient, state.own, loss)


def squared_gradient(run: Run, state: State) -> Any:
    """Under l1 or a bound, the KKT residual takes the gradient's place."""
    if run.switches.penalised:
        vectors = (state.theta, state.gradient) + run.constants.penalty
        return run.ops.total(penalties.squared_kkt_residual, run, vectors)
    return run.ops.dot(state.gradient, state.gradient)


class Method(NamedTuple):
    """Functions of a `Run` are compiled, so they branch on data only through `run.ops.choose`."""

    step: Callable[[Run, State], State]  # one epoch, which leaves the new gradient and cost
    tune: Callable[[Setup], Tuning]
    own_state: Callable[[Setup], Any] = lambda setup: ()
    measure: Callable[[Run, State], State] = measure_rows  # the gradient and cost at theta
    squared_distance: Callable[[Run, State], Any] = squared_gradient
    # Whether `step` carries the gradient on by recurrence, so that it must be measured at the end.
    recurrent: bool = False
    # Whether that gradient is even some steps old, so that it must be measured before each verdict.
    lags: bool = False
