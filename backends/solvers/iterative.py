"""The host's side of an iterative run: prepare it, drive it in stretches, and read the result."""

import time
from typing import NamedTuple

import numpy as np

from linbench.backends.data import Array, Native
from linbench.backends.solvers import epochs, support, tuning
from linbench.backends.solvers.problem import Problem
from linbench.backends.solvers.settings import Settings, Snapshot
from linbench.backends.solvers.state import (
    ADAM,
    CONVERGED,
    DIVERGED,
    MOMENTUM,
    PLAIN,
    RUNNING,
    Method,
    Plan,
    State,
    Switches,
)
from linbench.backends.solvers.units import FramedModel
from linbench.backends.source import Source

DEFAULT_BATCH_SIZE = 32
_WALKS = {
    "gd": (epochs.evaluate_rows, epochs.whole_epoch, PLAIN),
    "momentum": (epochs.evaluate_rows, epochs.whole_epoch, MOMENTUM),
    "adam": (epochs.evaluate_rows, epochs.whole_epoch, ADAM),
    "sgd": (epochs.evaluate_rows, epochs.batch_epoch, PLAIN),
    "cd": (epochs.evaluate_columns, epochs.column_epoch, PLAIN),
    "cd-gram": (epochs.evaluate_gram, epochs.gram_epoch, PLAIN),
}
# Compiled loops hand back after about this many elements, so that Ctrl-C is heard.
_STRETCH_ELEMENTS = 2_000_000_000
_PROGRESS_SECONDS = 0.2


class Outcome(NamedTuple):
    last: Snapshot  # thetas here have an intercept first only if the model has one
    model: FramedModel
    status: str
    history: tuple[Snapshot, ...]
    rate: float
    condition: float  # NaN where the run did not need it


class Descent:
    """A run whose data is in place. Each `solve` starts afresh."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.settings, self.backend = settings, source.backend
        self.coordinates, tested = settings.solver in ("cd", "cd-gram"), settings.epochs is None
        curved = tested or (settings.learning_rate is None and not self.coordinates)
        self.problem = problem = Problem(source, settings, curved)
        self.design, batch_size = self._place(source)
        self.batches = -(-problem.moments.rows // batch_size)
        self.least = self.greatest = np.nan
        if self.coordinates and settings.sparse:
            # Only the non-zero coefficients' curvature counts, and `solve` finds it at the end.
            self.least = self.greatest = float(problem.diagonal.max()) or 1.0
        elif curved:
            self.least, self.greatest = problem.curvature(np.ones(problem.size, dtype=bool))
        inverse = self._inverse() if tested and settings.solver == "sgd" else None
        evaluate, epoch, rule = _WALKS[settings.solver]
        penalised = settings.sparse or settings.l2 > 0
        self.method = Method(
            evaluate, epoch, Switches(rule, penalised, tested, inverse is not None)
        )
        self.plan = self._plan(batch_size, inverse)
        self.start = self._start()
        self.backend.wait(self.design)

    def _place(self, source: Source) -> tuple[Native, int]:
        problem, settings, rows = self.problem, self.settings, self.problem.moments.rows
        if settings.solver == "cd-gram":
            return self.backend.square(problem.gram, problem.target_products, settings.dtype), rows
        if settings.solver == "sgd":
            size = min(settings.batch_size or DEFAULT_BATCH_SIZE, rows)
            order = np.random.default_rng(settings.seed).permutation(rows)
            return source.design(problem.layout("batches", order, size)), size
        return source.design(problem.layout("columns" if self.coordinates else "whole")), rows

    def _inverse(self) -> Array | None:
        """For `sgd`, whose noise lies in the steep directions, where the usual bound is loose."""
        problem = self.problem
        if self.settings.l2 or not problem.moments.complete or self.least < 1e-6 * self.greatest:
            return None
        return np.linalg.pinv(problem.gram, 1e-8, hermitian=True).astype(np.float64)

    def _tune(self, batch_size: int) -> tuning.Tuning:
        settings = self.settings
        if settings.learning_rate is not None:
            return tuning.fixed(settings, settings.learning_rate)
        if self.coordinates:
            return tuning.Tuning(np.nan)
        spike = self.backend.heaviest_row(self.design) / batch_size if self.batches > 1 else 0.0
        return tuning.derived(settings, self.least, self.greatest, self.batches, spike)

    def _plan(self, batch_size: int, inverse: Array | None) -> Plan:
        tuned = self._tune(batch_size)
        problem, settings, dtype = self.problem, self.settings, self.settings.dtype
        steps = np.full(problem.size, tuned.rate)
        if settings.learning_rate is None:
            steps = (problem.diagonal > 0) / (problem.diagonal + (problem.diagonal == 0))
        stop_cost = -np.inf
        if settings.stop_cost is not None:
            stop_cost = settings.stop_cost * problem.target_unit * problem.target_unit
        inverse = np.zeros((1, 1)) if inverse is None else inverse
        relative, absolute = self._accuracy(self.least)
        return Plan(
            until=0,
            rate=float(tuned.rate),
            decay=float(tuned.decay),
            momentum=float(tuned.momentum),
            epsilon=float(tuned.epsilon),
            relative=relative,
            absolute=absolute,
            stop_cost=float(stop_cost),
            zero_cost=problem.zero_cost,
            growth=tuned.growth,
            batches=self.batches,
            fill=problem.moments.rows / (self.batches * batch_size),
            steps=self.backend.vector(steps, dtype),
            l2=self.backend.vector(problem.l2, dtype),
            low=self.backend.vector(problem.low, dtype),
            high=self.backend.vector(problem.high, dtype),
            inverse=self.backend.square(inverse, np.zeros(len(inverse)), dtype),
        )

    def _accuracy(self, least: float) -> tuple[float, float]:
        """The driver's relative and absolute bounds on the gradient."""
        settings = self.settings
        least = 1.0 if self.method.switches.inverted else least
        # The absolute part lets a theta of zero converge.
        rounding = 4 * float(np.finfo(settings.dtype).eps) * (2 * self.problem.zero_cost) ** 0.5
        # On the way to `stop_cost`, converging only serves to show that it is out of reach.
        tolerance = settings.tolerance * (1.0 if settings.stop_cost is None else 1e-4)
        return tolerance * least, rounding * least

    def _start(self) -> Array:
        problem, start = self.problem, self.settings.start
        if start is None:
            return np.zeros(problem.size)
        if isinstance(start, str):
            theta = np.random.default_rng(self.settings.seed).standard_normal(problem.size)
        else:
            theta = problem.from_user(start)
        if self.settings.positive:
            theta[problem.first_slope :] = np.maximum(theta[problem.first_slope :], 0.0)
        return theta

    def _initial_state(self) -> State:
        solver, problem, dtype = self.settings.solver, self.problem, self.settings.dtype
        residuals = {"cd": problem.moments.rows, "cd-gram": problem.size}.get(solver, 1)
        vectors = [self.start, *np.zeros((3, problem.size)), np.zeros(residuals)]
        theta, gradient, first, second, residual = (self.backend.vector(v, dtype) for v in vectors)
        return State(theta, gradient, first, second, residual, 0, 0.0, 0.0, RUNNING)

    def _snapshot(self, state: State) -> Snapshot:
        problem = self.problem
        theta = problem.to_user(problem.framed(self.backend.to_host(state.theta)))
        cost = np.float64(state.cost) / problem.target_unit / problem.target_unit
        return Snapshot(state.epoch, float(np.maximum(cost, 0.0)), theta)

    def _advance(self, plan: Plan, state: State) -> State:
        state = self.backend.advance(self.method, self.design, plan, state)
        scalars = int(state.epoch), float(state.cost), float(state.ceiling), int(state.status)
        return State(*state[:5], *scalars)

    def _limit(self, least: float) -> int:
        if self.settings.epochs is not None:
            return self.settings.epochs
        return tuning.epoch_limit(self.settings, least, self.greatest)

    def _run_to(self, until: int, plan: Plan, state: State) -> State:
        """Sparse coordinate descent with exact steps jumps ahead now and then, if it is slow."""
        settings, every = self.settings, support.EPOCHS_BETWEEN_JUMPS
        exact = self.coordinates and settings.learning_rate is None
        if not (exact and settings.sparse and self.method.switches.tested):
            return self._advance(plan._replace(until=until), state)
        while True:
            if state.epoch and state.epoch % every == 0 and state.status == RUNNING:
                theta = support.jump(self.problem, self.backend.to_host(state.theta))
                state = state._replace(theta=self.backend.vector(theta, settings.dtype))
            stop = min(until, (state.epoch // every + 1) * every)
            state = self._advance(plan._replace(until=stop), state)
            if state.status != RUNNING or state.epoch >= until:
                return state

    def solve(self) -> Outcome:
        settings, plan, state = self.settings, self.plan, self._initial_state()
        least, limit, history = self.least, self._limit(self.least), []
        watched = settings.history is not None or settings.callback is not None
        elements = self.problem.size * self.problem.moments.rows + 1000
        stretch = settings.history or (1 if watched else max(64, _STRETCH_ELEMENTS // elements))
        until = 0 if watched else stretch
        while True:
            began = time.perf_counter()
            state = self._run_to(min(until, limit), plan, state)
            ended = state.status != RUNNING or state.epoch >= limit
            if ended and settings.sparse and self.method.switches.tested:
                found = self.problem.least_curvature(self.backend.to_host(state.theta) != 0)
                stricter = found < least * 0.99 and state.status in (RUNNING, CONVERGED)
                # The coefficients that called for a strict bound may since have gone to zero.
                if stricter or (found > least * 1.01 and state.status == RUNNING):
                    least, limit = found, max(limit, self._limit(found))
                    relative, absolute = self._accuracy(least)
                    plan = plan._replace(relative=relative, absolute=absolute)
                    continue
            if watched or ended:
                snapshot = self._snapshot(state)
                if settings.history is not None:
                    history.append(snapshot)
                if settings.callback is not None:
                    settings.callback(snapshot)
            if ended:
                condition = self.greatest / least if least else np.inf
                model = self.problem.framed(self.backend.to_host(state.theta))
                return Outcome(
                    snapshot, model, self._status(state), tuple(history), plan.rate, condition
                )
            if watched and not settings.history and time.perf_counter() - began < _PROGRESS_SECONDS:
                stretch *= 2
            until = state.epoch + stretch

    def _status(self, state: State) -> str:
        if state.status == DIVERGED:
            return "diverged"
        if state.status == CONVERGED and self.settings.stop_cost is None:
            return "converged"
        fell_short = state.status in (RUNNING, CONVERGED) and self.settings.epochs is None
        return "unconverged" if fell_short else "stopped"
