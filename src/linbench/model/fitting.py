"""`linbench.fit`."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from linbench.backends.base import Backend
from linbench.backends.data import Array, Data
from linbench.backends.solvers.catalog import DIRECT, SOLVERS
from linbench.backends.solvers.direct import least_squares
from linbench.backends.solvers.iterative.descent import Descent, Ending, finished
from linbench.backends.solvers.iterative.optimum import find_optimum
from linbench.backends.solvers.iterative.pacing import Watcher
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.settings import Snapshot
from linbench.backends.solvers.source import Rows, Source
from linbench.backends.solvers.units import FramedModel, for_model, require_finite
from linbench.errors import FitError, InputError
from linbench.model import auto_backend, inputs, sources
from linbench.model.basis import Basis, may_cancel
from linbench.model.distributed import dask_input
from linbench.model.options import Options, checked_options
from linbench.model.result import Fit


def _checked_start(start: Any, size: int) -> Any:
    if start is None or isinstance(start, str):
        return start
    theta = inputs.real_array("start", start).astype(np.float64).ravel()
    if len(theta) != size or not np.isfinite(theta).all():
        raise InputError(f"start must hold {size} finite numbers: any intercept, then the slopes")
    return theta


def _failure(ending: Ending, options: Options) -> str:
    solver, (epoch, cost, _) = options.solver, ending.last
    given = options.learning_rate is not None
    if ending.status == "diverged":
        remedy = (
            f"learning_rate={options.learning_rate:g} is too large for this data; lower it, "
            "or leave it out to have a stable one derived"
            if given
            else 'the data is beyond its range; use standardize=True or solver="direct"'
        )
        return f"{solver} diverged at epoch {epoch}: {remedy}"
    if options.stop_cost is not None:
        return (
            f"{solver} did not reach stop_cost={options.stop_cost:g}: after {epoch} epochs the "
            f"cost is {cost:.6g}; raise stop_cost, or give epochs to stop there at the latest"
        )
    last_resort = 'use solver="cd-gram"' if options.nonsmooth else 'use solver="direct"'
    remedies = {
        "leave out learning_rate": given,
        "use standardize=True": not options.standardize,
        'use dtype="float64"': options.dtype == "float32",
        "raise max_epochs or tol": epoch == options.max_epochs or not options.finishes_directly,
        "add a small l2" if options.finishes_directly else last_resort: True,
    }
    advice = ", or ".join(remedy for remedy, applies in remedies.items() if applies)
    return (
        f"{solver} did not converge to tol={options.tolerance:g} by epoch {epoch} (the "
        f"curvature's condition number is {ending.condition:.1e}); {advice}"
    )


def _at_once(backend: Backend, rows: object, solver: str, options: Options) -> Fit | None:
    """An ordinary small fit by the shortest way: the layers below would double its time."""
    watched = options.history or options.callback
    if solver != DIRECT.name or options.degree > 1 or watched or not isinstance(rows, Data):
        return None
    found = least_squares.at_once(backend, rows, options)
    if found is None or may_cancel(backend, found.model, found.moments, len(found.theta) - 1):
        return None
    rank = None if options.l2 else found.rank
    return Fit(found.theta, "converged", solver, backend.name, len(rows.x), options, rank=rank)


class Prepared:
    """A fit whose data is in place on its device. Each `solve` starts afresh."""

    def __init__(self, source: Source, basis: Basis | None, solver: str, options: Options) -> None:
        self.source, self.basis, self.solver, self.options = source, basis, solver, options
        self._descent = None
        start = _checked_start(options.start, source.features + options.intercept)
        if SOLVERS[solver].iterative:
            self._settings = replace(options, solver=solver, start=start)
        if SOLVERS[solver].iterative and not (basis and basis.substitutes):
            with source.backend.scope(), np.errstate(all="ignore"):
                self._descent = Descent(source, self._settings)

    def solve(self) -> Fit:
        rows = self.source.data if isinstance(self.source, Rows) else None
        quick = _at_once(self.source.backend, rows, self.solver, self.options)
        return quick or self.solve_each()[0]

    def solve_each(self) -> list[Fit]:
        """One fit for each target. Only `direct` takes more than one."""
        with self.source.backend.scope(), np.errstate(all="ignore"):
            if self._descent is not None:
                return [self._ended(self._descent.solve(), self._descent.problem.moments)]
            if self.basis and SOLVERS[self.solver].iterative:
                return [self._sparse_in_far_powers(self.basis)]
            leeway = self.basis.leeway if self.basis and self.basis.substitutes else None
            return [*map(self._solved, least_squares.solve(self.source, self.options, leeway))]

    def _fit(
        self, theta: Array, model: FramedModel, moments: Moments, status: str, **rest: Any
    ) -> Fit:
        basis, centred, name = self.basis, None, self.source.backend.name
        if basis is None and may_cancel(self.source.backend, model, moments, self.source.features):
            basis = Basis(moments, self.source.features, self.options, "raw")
        if basis is not None and status != "diverged":
            expressed, centred = basis.express(theta, model)
            theta = theta if SOLVERS[self.solver].iterative else expressed
        rows = moments.rows
        return Fit(theta, status, self.solver, name, rows, self.options, centred=centred, **rest)

    def _solved(self, solution: least_squares.Solution) -> Fit:
        options, (theta, rank, moments, model, dependence) = self.options, solution
        if dependence and self.basis:
            self.basis.require_distinct(dependence.involved())
        theta = theta[1 - options.intercept :]
        fit = self._fit(theta, model, moments, "converged", rank=None if options.l2 else rank)
        if options.history is None and options.callback is None:
            return fit
        framed = least_squares.squared_error(self.source, model, options.intercept, options.l2)
        penalty, scale = options.l2 and options.l2 * (fit.coef @ fit.coef), model.frame.scale[-1]
        snapshot = Snapshot(0, float(framed / scale / scale + penalty) / 2, fit.theta)
        watcher = Watcher(options)
        watcher.show(snapshot)
        return replace(fit, history=tuple(watcher.history))

    def _sparse_in_far_powers(self, basis: Basis) -> Fit:
        """Descent could not tell the raw powers apart, so the active-set method does it all."""
        settings, start = self._settings, np.zeros(self.source.features)
        moments = for_model(self.source.moments(), settings.intercept, 0.0)
        optimum = find_optimum(self.source, moments, settings, start, basis.mixing())
        return self._ended(finished(optimum, settings, 0, Watcher(settings)), moments)

    def _ended(self, ending: Ending, moments: Moments) -> Fit:
        if ending.status == "converged" and self.basis and self.basis.hides_powers:
            ending = ending._replace(status="unconverged", condition=np.inf)
        epochs, _, theta = ending.last
        answer = theta, ending.model, moments, ending.status
        fit = self._fit(*answer, epochs=epochs, history=ending.history)
        if ending.status in ("diverged", "unconverged"):
            raise FitError(_failure(ending, self._settings), fit)
        require_finite(theta)
        return fit


def prepare(X: Any, y: Any, *, sample_weight: Any = None, **options: Any) -> Prepared:
    """The first half of `fit`: move the data and standardise it."""
    checked = Options(**options)
    backend, rows, solver = sources.gather(X, y, sample_weight, checked)
    source, basis = sources.expanded(backend, rows, checked, solver)
    inputs.require_one_target(source.targets)
    return Prepared(source, basis, solver, checked)


@auto_backend.never_waiting
def fit_each(X: Any, y: Any, sample_weight: Any, options: Options, several: bool) -> list[Fit]:
    """A fit for each column of `y`, if `several` are allowed. `direct` shares its passes."""
    began = time.perf_counter()
    with sources.cluster_for(X, options):
        backend, rows, solver = sources.gather(X, y, sample_weight, options, keep_columns=True)
        if quick := _at_once(backend, rows, solver, options):
            auto_backend.record(backend.name, time.perf_counter() - began)
            return [quick]
        source, basis = sources.expanded(backend, rows, options, solver)
        if not several:
            inputs.require_one_target(source.targets)
        if SOLVERS[solver].iterative and source.targets > 1:
            columns = (y if dask_input.is_lazy(y) else inputs.matrix("y", y)).T
            return [fit_each(X, column, sample_weight, options, False)[0] for column in columns]
        fits = Prepared(source, basis, solver, options).solve_each()
    auto_backend.record(source.backend.name, time.perf_counter() - began)
    return fits


def fit(
    X: Any,
    y: Any = None,
    solver: str = "auto",
    backend: str = "auto",
    device: str = "cpu",
    dtype: str = "float64",
    intercept: bool = True,
    degree: int = 1,
    l1: float = 0.0,
    l2: float = 0.0,
    learning_rate: float | None = None,
    epochs: int | None = None,
    tol: float | None = None,
    max_epochs: int | None = None,
    batch_size: int | None = None,
    standardize: bool = True,
    start: Any = None,
    stop_cost: float | None = None,
    seed: int = 0,
    *,
    sample_weight: Any = None,
    positive: bool = False,
    momentum: float | None = None,
    history: int | None = None,
    callback: Callable[[Snapshot], object] | None = None,
) -> Fit:
    """Minimise `mean((b + X w - y)**2) / 2 + l1 * |w|_1 + l2 / 2 * |w|**2` over `b` and `w`.

    Args:
        X: Rows by features, or a flat list for one feature. It is never changed. A Dask
            array or DataFrame, or `Partitions`, is fitted on a cluster.
        y: One value for each row.
        solver: auto, or one of `linbench.backends.solvers.catalog.SOLVERS`.
        backend: auto, python, numpy, numba, numba-loops, jax, torch, torch-compile, triton or dask.
        device: cpu, cuda or cuda:N.
        dtype: float64 or float32, the precision of the passes over the data.
        intercept: Whether the model has `b`.
        degree: Adds each feature's powers, as x1..xp, x1^2..xp^2 and so on.
        l1, l2: The penalties, in the data's own units.
        learning_rate: A fixed rate. By default a stable one is derived from the data.
        epochs: Run exactly this many, with no test of convergence.
        tol: The bound on the standardised coefficients' relative error. direct keeps its own
            where that is tighter.
        max_epochs: When to give up. By default it follows from the conditioning.
        batch_size: Rows in each step of sgd; 32 by default.
        standardize: False takes the textbook steps on the data as it is.
        start: A theta, or "random"; zero by default.
        stop_cost: Stop once the cost is this low.
        seed: For sgd's order and a random start.
        sample_weight: One weight for each row.
        positive: Keep every slope at or above zero.
        momentum: The decay of the gradient's running mean, for momentum and adam.
        history: Keep the cost and theta every this many epochs.
        callback: Called with each such snapshot; without `history`, a few times a second.

    Raises:
        InputError: The data or an option cannot be used.
        FitError: The solver diverged or did not converge.
    """
    options = checked_options(
        solver, dtype, intercept, l1, l2, positive, learning_rate, momentum, epochs, tol,
        max_epochs, batch_size, standardize, start, stop_cost, seed, history, callback, backend,
        device, degree,
    )  # fmt: skip
    found = fit_each(X, y, sample_weight, options, False)[0]
    columns, weighted = inputs.column_names(X), sample_weight is not None
    return replace(found, columns=columns, weighted=weighted) if columns or weighted else found
