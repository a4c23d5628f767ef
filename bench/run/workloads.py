"""What a cell is asked to do, and the answer that it must give."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.solvers.catalog import DIRECT, SOLVERS
from linbench.bench.oracle import reference, textbook
from linbench.bench.oracle.reference import ROUNDING_MARGIN, WIDEST_TOLERANCE, Reference, Target
from linbench.bench.run.clock import Clock, OutOfTime
from linbench.bench.run.datasets import Arrays, SessionData, blocks
from linbench.bench.run.variants import Leeway, leeway
from linbench.bench.run.worker import TimedOut, Worker
from linbench.bench.sessions.record import method_of

_QUICKLY_FACTORISED = 400  # features


class Workload(NamedTuple):
    options: dict[str, Any]  # for `fit`
    target: Target
    accuracy: str
    leeway: Leeway = Leeway()
    asked_tolerance: float | None = None  # the session's, if it has one
    shortest: Target | None = None  # for a solver that promises this one of several best thetas

    def judge(self, theta: np.ndarray, epochs: int | None) -> tuple[float, str]:
        """An answer's error, and what is wrong with it if anything is."""
        error = self.target.error(theta)
        fault = self.fault(theta, error)
        if not fault and epochs != self.options.get("epochs", epochs):
            fault = f"ran {epochs} epochs in place of {self.options['epochs']}"
        return error, fault

    def fault(self, theta: np.ndarray, error: float) -> str:
        tolerance = self.target.tolerance
        what = "theta is" if self.target.design is None else "its predictions are"
        if not np.isfinite(theta).all():
            return "theta holds NaN or infinity"
        if error > tolerance:
            return f"{what} off by {error:.1e}, against a tolerance of {tolerance:.1e}"
        if self.shortest and (off := self.shortest.error(theta)) > self.shortest.tolerance:
            return f"theta fits, but is off the one with the least slopes by {off:.1e}"
        return ""


class Workloads:
    """Each cell's workload, worked out once for all the entrants that share it."""

    def __init__(self, l1: float, l2: float, clock: Clock, tolerance: float | None = None) -> None:
        self._tolerance = tolerance
        self._penalty, self._clock = {"l1": l1, "l2": l2}, clock
        self._reference, self.get = cache(self._solve), cache(self._work_out)

    def _solve(self, dataset: SessionData, dtype: str) -> Reference:
        if self._may_overrun(dataset):
            return self._apart(_reference, dataset, dtype, self._penalty, Clock())
        return _reference(dataset, dtype, self._penalty, self._clock)

    def _may_overrun(self, dataset: SessionData) -> bool:
        """A factorisation cannot be cut short, except with its process."""
        return dataset.features > _QUICKLY_FACTORISED and self._clock.left < math.inf

    def _apart[T](self, function: Callable[..., T], *arguments: Any) -> T:
        with Worker() as worker:
            try:
                return worker.call(function, *arguments, timeout=self._clock.left)
            except TimedOut:
                raise OutOfTime from None

    def _work_out(self, dataset: SessionData, dtype: str, mode: str, solver: str) -> Workload:
        answer = self._reference(dataset, dtype)
        if mode == "epochs" and self._may_overrun(dataset):
            work = self._apart(fixed_work, dataset, answer, solver, dtype)
        elif mode == "epochs":
            work = fixed_work(dataset, answer, solver, dtype)
        else:
            work = to_convergence(answer, solver, dtype, self._tolerance, **self._penalty)
        if solver == DIRECT.name:
            work = work._replace(shortest=answer.shortest(dtype, work.target.tolerance))
        allowed = leeway(answer, work.target, dtype, **self._penalty)
        # Batches of other rows would take other steps.
        allowed = allowed._replace(row_order=method_of(solver).walk != "batches")
        return work._replace(leeway=allowed, asked_tolerance=self._tolerance)


def _reference(
    dataset: SessionData, dtype: str, penalty: dict[str, float], clock: Clock
) -> Reference:
    def in_time() -> Iterator[Arrays]:
        for block in blocks(dataset, dtype):
            clock.require_time()
            yield block

    return reference.solve_blocks(in_time, **penalty)


def to_convergence(
    answer: Reference, solver: str, dtype: str, tolerance: float | None = None, **penalty: float
) -> Workload:
    method, target = method_of(solver), answer.target(dtype, textbook.expected_tol(solver, dtype))
    options: dict[str, Any] = {"solver": solver, "dtype": dtype, **penalty}
    if tolerance and not (method.loose_tol and tolerance < target.tolerance):
        unavoidable = answer.target(dtype, tol=0).tolerance
        target = replace(target, tolerance=max(tolerance, unavoidable))
        if method.iterative:
            options["tol"] = target.tolerance / 10
    return Workload(options, target, solver if method.loose_tol else f"{target.tolerance:.0e}")


def fixed_work(dataset: SessionData, answer: Reference, solver: str, dtype: str) -> Workload:
    """Steps so small that the last is far from the optimum, so that one left out shows."""
    stated = textbook.statement(solver)
    assert stated.timed, f"{solver} has no `epochs` cells"
    options: dict[str, Any] = {"solver": solver, "dtype": dtype, "epochs": stated.timed.epochs}
    start, steps = np.zeros(dataset.features + 1), stated.timed.epochs
    if stated.timed.far_start and answer.scaling.varies[-1]:
        far = answer.standardised + np.linspace(1, 2, len(start))
        options["start"] = answer.scaling.theta(far)
        start = answer.scaling.standardised(options["start"])
    if SOLVERS[solver].walk == "batches":
        steps *= -(-dataset.rows // textbook.BATCH_SIZE)
        options["batch_size"] = textbook.BATCH_SIZE
        table = answer.scaling.table(*dataset.part(0, dataset.rows, dtype))
        A, y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    else:
        # The reference's triangular factor has the same gradient as the data, at a tiny size.
        rows = np.sqrt(len(answer.response))
        A, y = answer.design * rows, answer.response * rows
    rate = stated.timed.rate(float(np.linalg.norm(answer.design, 2)) ** 2, steps, len(start))
    last = next(islice(stated.steps(A, y, start, rate), options["epochs"] - 1, None))
    # Rounding adds up like a random walk over the steps and over the rows of each sum.
    growth = ROUNDING_MARGIN * (np.sqrt(steps) + answer.scaling.offset(last))
    growth += np.sqrt(dataset.rows)
    tolerance = float(np.finfo(dtype).eps) * growth / min(1, reference.size(last))
    target = Target(answer.scaling, last, min(float(tolerance), WIDEST_TOLERANCE))
    return Workload(options | {"learning_rate": rate}, target, "steps")
