"""The host's side of an iterative run: prepare it, drive it in stretches, and read the result."""

import time
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array, Native
from linbench.backends.solvers.catalog import DEFAULT_BATCH_SIZE
from linbench.backends.solvers.iterative.evidence import Evidence, allowed_error
from linbench.backends.solvers.iterative.method import Method, Setup
from linbench.backends.solvers.iterative.optimum import Optimum
from linbench.backends.solvers.iterative.pacing import Stretches, Watcher
from linbench.backends.solvers.iterative.patience import Patience
from linbench.backends.solvers.iterative.problem import Problem
from linbench.backends.solvers.iterative.state import (
    CONVERGED,
    DIVERGED,
    RUNNING,
    UNMEASURED,
    Constants,
    Program,
    State,
    Switches,
)
from linbench.backends.solvers.settings import Settings, Snapshot
from linbench.backends.solvers.source import Source
from linbench.backends.solvers.units import FramedModel

_TIGHTENING = 8.0
# A test on data as it is can be out by any factor, and not just by rounding.
_MOST_TIGHTENINGS, _MOST_RAW_TIGHTENINGS = 3, 20


class Ending(NamedTuple):
    last: Snapshot  # thetas here have an intercept first only if the model has one
    model: FramedModel
    status: str
    history: tuple[Snapshot, ...]
    condition: float  # NaN where the run did not need it


@cache
def _method(module: str) -> Method:
    with forks.importing:
        return import_module(f"linbench.backends.solvers.methods.{module}").METHOD


def _place(problem: Problem) -> tuple[Native, int]:
    """The design that the solver walks over, and the rows in a batch."""
    source, settings, rows = problem.source, problem.settings, problem.moments.rows
    if settings.record.walk == "gram":
        return source.backend.square(problem.gram, problem.target_products, settings.dtype), rows
    if settings.record.walk == "batches":
        size = min(settings.batch_size or DEFAULT_BATCH_SIZE, rows)
        order = np.random.default_rng(settings.seed).permutation(rows)
        return source.design(problem.layout(order, size)), size
    return source.design(problem.layout()), rows


def _start(problem: Problem) -> Array:
    settings = problem.settings
    if settings.start is None:
        return np.zeros(problem.size)
    if isinstance(settings.start, str):
        theta = np.random.default_rng(settings.seed).standard_normal(problem.size)
    else:
        theta = problem.from_user(settings.start)
    if settings.positive:
        theta[problem.first_slope :] = np.maximum(theta[problem.first_slope :], 0.0)
    return theta


class Descent:
    """A run whose data is in place. Each `solve` starts afresh."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.settings, self.backend, record = settings, source.backend, settings.record
        tested = settings.epochs is None
        curved = tested or (settings.learning_rate is None and not record.by_coordinates)
        self.problem = problem = Problem(source, settings, curved)
        design, batch_size = _place(problem)
        batches, least, greatest = -(-problem.moments.rows // batch_size), np.nan, np.nan
        if record.by_coordinates and settings.nonsmooth:
            # Only the non-zero coefficients' curvature counts, and `solve` finds it at the end.
            least = greatest = problem.steepest or 1.0
        elif curved:
            least, greatest = problem.curvature(np.ones(problem.size, dtype=bool))
        self.setup = Setup(problem, design, least, greatest, batch_size, batches)
        self.method = method = _method(record.method)
        self.tuning, self.start = method.tune(self.setup), _start(problem)
        switches = Switches(settings.nonsmooth or settings.l2 > 0, tested)
        self.program = Program(method.measure, method.step, method.squared_distance, switches)
        stop_cost = -np.inf
        if settings.stop_cost is not None:
            stop_cost = settings.stop_cost * problem.target_unit * problem.target_unit
        self.constants = Constants(
            until=0,
            relative=0.0,
            absolute=0.0,
            stop_cost=float(stop_cost),
            zero_cost=problem.zero_cost,
            growth=self.tuning.growth,
            sweep_length=problem.size if record.by_coordinates else batches,
            penalty=tuple(map(problem.vector, (problem.l2, problem.low, problem.high))),
            own=self.tuning.constants,
        )
        rows = problem.moments.rows if record.reads_rows else problem.size
        self.stretches = Stretches(rows * problem.size, self.constants.sweep_length)
        self.backend.wait(design)

    def _stretch(self, state: State, until: int, least: float) -> State:
        """The test is on the gradient, which is at least the error times the `least` curvature."""
        gain = 1.0 if self.tuning.exact_distance else least
        relative, absolute = allowed_error(self.problem)
        until, began = min(until, state.epoch + self.stretches.epochs), time.perf_counter()
        constants = Constants(until, relative * gain, absolute * gain, *self.constants[3:])
        end = self.backend.advance(self.program, self.setup.design, constants, state)
        end = State(*end[:3], int(end.epoch), float(end.cost), float(end.ceiling), int(end.status))
        self.stretches.record(end.epoch - state.epoch, time.perf_counter() - began)
        return end

    def _run(self, state: State, least: float, patience: Patience, watcher: Watcher) -> State:
        """Until a test ends the run, or its epochs are up, or its pace shows that they would be."""
        while True:
            before, until = state, min(patience.limit, patience.next_look, watcher.next_epoch)
            state = self._stretch(state, until, least)
            judged = state.status == RUNNING and state.epoch in (patience.limit, patience.next_look)
            unsure = state.status == CONVERGED and self.method.recurrent
            unsure |= judged and self.method.lags and self.program.switches.tested
            if unsure and state.epoch > before.epoch:
                state = self._stretch(state._replace(status=UNMEASURED), state.epoch, least)
            if state.status != RUNNING or state.epoch >= patience.limit:
                return state
            due = state.epoch == patience.next_look
            if due and patience.is_hopeless(self._evidence(state).shortfall(least)):
                return state
            if state.epoch == watcher.next_epoch:
                watcher.show(self._snapshot(state))

    def _evidence(self, state: State) -> Evidence:
        return Evidence(self.problem, *map(self.backend.to_host, state[:2]))

    def _snapshot(self, state: State) -> Snapshot:
        problem = self.problem
        theta = problem.to_user(problem.framed(self.backend.to_host(state.theta)))
        cost = np.float64(state.cost) / problem.target_unit / problem.target_unit
        return Snapshot(state.epoch, float(np.maximum(cost, 0.0)), theta)

    def solve(self) -> Ending:
        settings, setup, watcher = self.settings, self.setup, Watcher(self.settings)
        vectors = self.problem.vector(self.start), setup.zeros(), self.method.own_state(setup)
        state, patience = State(*vectors, 0, 0.0, 0.0, UNMEASURED), Patience(setup, self.tuning)
        least, strictness, tightenings, raw = setup.least, 1.0, 0, not settings.standardize
        while tightenings <= (_MOST_RAW_TIGHTENINGS if raw else _MOST_TIGHTENINGS):
            state = self._run(state, least / strictness, patience, watcher)
            running = state.status == RUNNING
            if settings.epochs is not None or not (running or state.status == CONVERGED):
                break
            evidence = self._evidence(state)
            found = evidence.least_curvature() if settings.nonsmooth else least
            # The coefficients that called for a strict test may since have gone to zero.
            if found < least * 0.99 or (found > least * 1.01 and running):
                patience.allow_for(least := found)
                if found or not settings.finishes_directly:
                    continue
            # The driver tests the theta that it steps, and `tol` is about the standardised one.
            in_doubt = raw or evidence.rounding_matters(least)
            if not running and not in_doubt:
                break
            if settings.finishes_directly and not (running and state.epoch == settings.max_epochs):
                return finished(evidence.optimum(), settings, state.epoch, watcher)
            if not in_doubt or (settings.stop_cost is not None and (running or not raw)):
                break
            # Rounding can as well keep the test from passing as pass it wrongly.
            if (excess := evidence.excess()) <= 1:
                state = state._replace(status=CONVERGED)
                break
            if running:
                break
            state, tightenings = state._replace(status=RUNNING), tightenings + 1
            strictness *= max(_TIGHTENING, excess) if raw and excess < np.inf else _TIGHTENING
        watcher.show(last := self._snapshot(state))
        model = self.problem.framed(self.backend.to_host(state.theta))
        condition = setup.greatest / least if least else np.inf
        return Ending(last, model, self._status(state), tuple(watcher.history), condition)

    def _status(self, state: State) -> str:
        if state.status == DIVERGED:
            return "diverged"
        if state.status == CONVERGED and self.settings.stop_cost is None:
            return "converged"
        fell_short = state.status in (RUNNING, CONVERGED) and self.settings.epochs is None
        return "unconverged" if fell_short else "stopped"


def finished(optimum: Optimum, settings: Settings, epoch: int, watcher: Watcher) -> Ending:
    """Of a run that the active-set method ended."""
    watcher.show(last := Snapshot(epoch, optimum.cost, optimum.theta[1 - settings.intercept :]))
    if settings.stop_cost is not None:
        status = "stopped" if optimum.cost <= settings.stop_cost else "unconverged"
    else:
        status = "converged" if optimum.reached else "unconverged"
    return Ending(last, optimum.model, status, tuple(watcher.history), np.inf)
