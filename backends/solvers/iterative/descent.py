"""The host's side of an iterative run: prepare it, drive it in stretches, and read the result."""

import time
from typing import NamedTuple

import numpy as np

from linbench.backends.data import Array, Native
from linbench.backends.solvers.iterative import epochs, tuning
from linbench.backends.solvers.iterative.evidence import Evidence, allowed_error
from linbench.backends.solvers.iterative.optimum import Optimum
from linbench.backends.solvers.iterative.pacing import Progress, Stretches, Watcher
from linbench.backends.solvers.iterative.problem import Problem
from linbench.backends.solvers.iterative.state import (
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
from linbench.backends.solvers.settings import Settings, Snapshot
from linbench.backends.solvers.source import Source
from linbench.backends.solvers.units import FramedModel

DEFAULT_BATCH_SIZE = 32
_WALKS = {
    "gd": (epochs.evaluate_rows, epochs.whole_epoch, PLAIN),
    "momentum": (epochs.evaluate_rows, epochs.whole_epoch, MOMENTUM),
    "adam": (epochs.evaluate_rows, epochs.whole_epoch, ADAM),
    "sgd": (epochs.evaluate_rows, epochs.batch_epoch, PLAIN),
    "cd": (epochs.evaluate_columns, epochs.column_epoch, PLAIN),
    "cd-gram": (epochs.evaluate_gram, epochs.gram_epoch, PLAIN),
}
_EPOCHS_BEFORE_FINISHING = 100
_MOST_TIGHTENINGS = 3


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
        if self.coordinates and settings.nonsmooth:
            # Only the non-zero coefficients' curvature counts, and `solve` finds it at the end.
            self.least = self.greatest = problem.steepest or 1.0
        elif curved:
            self.least, self.greatest = problem.curvature(np.ones(problem.size, dtype=bool))
        inverse = self._inverse() if tested and settings.solver == "sgd" else None
        evaluate, epoch, rule = _WALKS[settings.solver]
        penalised = settings.nonsmooth or settings.l2 > 0
        self.method = Method(
            evaluate, epoch, Switches(rule, penalised, tested, inverse is not None)
        )
        self.plan = self._plan(batch_size, inverse)
        self.start = self._start()
        rows = problem.size if settings.solver == "cd-gram" else problem.moments.rows
        steps = self.batches if settings.solver == "sgd" else problem.size * self.coordinates
        self.stretches = Stretches(rows * problem.size, steps)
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
        least = 1.0 if self.method.switches.inverted else least
        relative, absolute = allowed_error(self.problem)
        return relative * least, absolute * least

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
        settings = self.settings
        if settings.epochs is not None:
            return settings.epochs
        if settings.finishes_directly:
            return min(settings.max_epochs or _EPOCHS_BEFORE_FINISHING, _EPOCHS_BEFORE_FINISHING)
        return tuning.epoch_limit(settings, least, self.greatest)

    def _run_to(self, until: int, plan: Plan, state: State) -> State:
        while True:
            stop, began = min(until, state.epoch + self.stretches.epochs), time.perf_counter()
            first, state = state.epoch, self._advance(plan._replace(until=stop), state)
            self.stretches.record(state.epoch - first, time.perf_counter() - began)
            if state.status != RUNNING or state.epoch >= until:
                return state

    def _run(
        self, state: State, least: float, limit: int, watcher: Watcher, progress: Progress
    ) -> State:
        """Until a test ends the run, it reaches `limit`, or it shows that it never would end."""
        plan = self.plan
        if least != self.least and self.method.switches.tested:
            relative, absolute = self._accuracy(least)
            plan = plan._replace(relative=relative, absolute=absolute)
        while True:
            state = self._run_to(min(limit, watcher.next_epoch, progress.next_epoch), plan, state)
            if state.status != RUNNING or state.epoch >= limit:
                return state
            due = state.epoch == progress.next_epoch
            if due and progress.is_hopeless(self._evidence(state).shortfall(least), limit):
                return state
            if state.epoch == watcher.next_epoch:
                watcher.show(self._snapshot(state))

    def _evidence(self, state: State) -> Evidence:
        theta, gradient = map(self.backend.to_host, state[:2])
        return Evidence(self.problem, theta, gradient)

    def solve(self) -> Outcome:
        settings, state, watcher = self.settings, self._initial_state(), Watcher(self.settings)
        first_look = tuning.first_look(settings, self.least, self.greatest, self.batches)
        progress = Progress(first_look, slows_down=self.method.switches.rule == PLAIN)
        least, limit, tightenings = self.least, self._limit(self.least), 0
        while True:
            state = self._run(state, least / 8**tightenings, limit, watcher, progress)
            if not self.method.switches.tested or state.status not in (RUNNING, CONVERGED):
                break
            evidence = self._evidence(state)
            if settings.nonsmooth:
                found, before = evidence.least_curvature(), least
                # The coefficients that called for a strict bound may since have gone to zero.
                if found < least * 0.99 or (found > least * 1.01 and state.status == RUNNING):
                    least, limit = found, max(limit, self._limit(found))
                if least != before and (found or not settings.finishes_directly):
                    continue
            if state.status == CONVERGED and not evidence.rounding_matters(least):
                break
            out_of_epochs = state.status == RUNNING and state.epoch == settings.max_epochs
            if settings.finishes_directly and not out_of_epochs:
                return finished(evidence.optimum(), settings, state.epoch, watcher)
            if (
                state.status == RUNNING
                or settings.stop_cost is not None
                or evidence.is_within_tol()
            ):
                break
            state, tightenings = state._replace(status=RUNNING), tightenings + 1
            if tightenings > _MOST_TIGHTENINGS:
                break
        watcher.show(last := self._snapshot(state))
        model = self.problem.framed(self.backend.to_host(state.theta))
        condition = self.greatest / least if least else np.inf
        status = self._status(state)
        return Outcome(last, model, status, tuple(watcher.history), self.plan.rate, condition)

    def _status(self, state: State) -> str:
        if state.status == DIVERGED:
            return "diverged"
        if state.status == CONVERGED and self.settings.stop_cost is None:
            return "converged"
        fell_short = state.status in (RUNNING, CONVERGED) and self.settings.epochs is None
        return "unconverged" if fell_short else "stopped"


def finished(optimum: Optimum, settings: Settings, epoch: int, watcher: Watcher) -> Outcome:
    """The outcome of a run that the active-set method ended."""
    watcher.show(last := Snapshot(epoch, optimum.cost, optimum.theta[1 - settings.intercept :]))
    if settings.stop_cost is not None:
        status = "stopped" if optimum.cost <= settings.stop_cost else "unconverged"
    else:
        status = "converged" if optimum.reached else "unconverged"
    return Outcome(last, optimum.model, status, tuple(watcher.history), np.nan, np.inf)
