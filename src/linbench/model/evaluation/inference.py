"""Standard errors, tests and intervals of a least-squares fit."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr

from linbench.backends import registry
from linbench.backends.data import Array, Data
from linbench.backends.solvers.catalog import DIRECT
from linbench.errors import InputError
from linbench.model import auto_backend, inputs, sources
from linbench.model.distributed import dask_input
from linbench.model.evaluation.covariance import Regression
from linbench.model.evaluation.intervals import PredictionError, t_quantile
from linbench.model.options import Options, real_number
from linbench.model.polynomial import term_names
from linbench.model.result import Fit


class Uncertainty(NamedTuple):
    """Each array is ordered as `Fit.theta` is."""

    standard_error: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Summary:
    """What R's `summary(lm(...))` gives. Each array is ordered as `Fit.theta` is."""

    terms: list[str]
    theta: Array
    standard_error: Array
    t: Array
    p: Array
    low: Array
    high: Array
    level: float
    robust: bool
    residual_standard_error: float
    degrees_of_freedom: int
    r2: float  # without an intercept, this and the next three compare the model with zero
    adjusted_r2: float
    f: float
    f_p: float
    fit: Fit = field(repr=False)
    prediction_error: PredictionError = field(repr=False)

    def prediction_interval(self, X: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        """For each row, the bounds that a new observation lies within, at `level`."""
        X = self.fit.aligned(X)
        predicted = self.fit.equation.predict(X)
        reach = self.prediction_error.reach(X, self.level, sample_weight)
        return predicted - reach, predicted + reach


def _require_least_squares(fit: Fit, terms: int, sample_weight: Any) -> None:
    if fit.options.l1 or fit.options.l2:
        raise InputError("a penalty biases the coefficients, so standard errors are not valid")
    if fit.options.positive:
        raise InputError("standard errors are not valid for coefficients with a bound")
    if fit.status != "converged":
        raise InputError("the solver stopped before converging, so standard errors are not valid")
    if fit.rows <= terms + fit.has_intercept:
        raise InputError("standard errors need more rows than coefficients")
    if fit.weighted and sample_weight is None:
        raise InputError("standard errors need the sample_weight that the fit was made with")


def _same_place(fit: Fit, X: Any) -> Options:
    """Options for a direct fit on the backend that made `fit`, if it can take these rows."""
    backend, device = fit.backend, fit.options.device
    if dask_input.is_lazy(X):
        backend, device = "dask", "cpu"
    elif backend == "numba" and fit.options.backend == "auto":
        backend = "auto"  # these passes may need kernels that the fit did not
    elif backend == "dask" != fit.options.backend or (
        DIRECT.name not in registry.load(backend, device).solvers
    ):
        backend, device = "numpy", "cpu"
    return Options(backend=backend, device=device, degree=fit.degree, intercept=fit.has_intercept)


def _names(fit: Fit) -> list[str]:
    made_up = [f"x{column + 1}" for column in range(fit.equation.features)]
    return term_names(fit.columns or made_up, fit.degree)


@contextmanager
def _regression(
    fit: Fit, X: Any, y: Any, sample_weight: Any, kept: np.ndarray
) -> Iterator[Regression]:
    _require_least_squares(fit, int(kept.sum()), sample_weight)
    X = fit.aligned(X)
    options = _same_place(fit, X)
    with sources.cluster_for(X, options), np.errstate(all="ignore"):
        backend, rows, _ = sources.gather(X, y, sample_weight, options)
        with backend.scope():
            regression = Regression(backend, rows, options, kept, _names(fit))
            if regression.moments.rows != fit.rows:
                raise InputError("standard errors need the rows that the fit was made on")
            yield regression


def _all_terms(fit: Fit) -> np.ndarray:
    return np.ones((fit.degree, fit.equation.features), dtype=bool)


@auto_backend.never_waiting
def uncertainty(
    fit: Fit,
    X: Any,
    y: Any = None,
    level: float = 0.95,
    sample_weight: Any = None,
    robust: bool = False,
) -> Uncertainty:
    """Standard errors and intervals, from the rows that `fit` was made on.

    They assume independent errors of equal variance, or of variances inverse to the weights.
    With `robust` they are HC3's, which allow any variances.

    Raises:
        InputError: They are not valid for this fit. The message says why.
    """
    level = real_number("level", level, zero=False, below=1)
    with _regression(fit, X, y, sample_weight, _all_terms(fit)) as regression:
        errors = regression.standard_errors(robust)
        reach = t_quantile(regression.spare, level) * errors
        return Uncertainty(errors, fit.theta - reach, fit.theta + reach)


def summary(
    fit: Fit,
    X: Any,
    y: Any = None,
    level: float = 0.95,
    sample_weight: Any = None,
    robust: bool = False,
) -> Summary:
    """`uncertainty`, with t and p values, adjusted R², F and the residual standard error."""
    return summary_of_terms(fit, X, y, level, sample_weight, robust, _all_terms(fit))


@auto_backend.never_waiting
def summary_of_terms(
    fit: Fit, X: Any, y: Any, level: float, sample_weight: Any, robust: bool, kept: np.ndarray
) -> Summary:
    """Of the terms that `kept` marks, by power and feature. The others' coefficients are zero."""
    level = real_number("level", level, zero=False, below=1)
    with _regression(fit, X, y, sample_weight, kept) as regression:
        errors, f = regression.standard_errors(robust), regression.f_statistic(robust)
        spare, unexplained = regression.spare, regression.unexplained()
        chosen = np.append(True, kept)[1 - fit.has_intercept :]
        theta, reach = fit.theta[chosen], t_quantile(spare, level) * errors
        prediction_error = _prediction_error(regression, sample_weight)
        t = theta / (np.nan if regression.is_perfect else errors)
        return Summary(
            terms=_marked(["(intercept)", *_names(fit)][1 - fit.has_intercept :], chosen),
            theta=theta,
            standard_error=errors,
            t=t,
            p=2 * stdtr(spare, -np.abs(t)),
            low=theta - reach,
            high=theta + reach,
            level=level,
            robust=bool(robust),
            residual_standard_error=prediction_error.residual,
            degrees_of_freedom=spare,
            r2=1 - unexplained,
            adjusted_r2=1 - unexplained * (fit.rows - fit.has_intercept) / spare,
            f=f,
            f_p=float(fdtrc(kept.sum(), spare, f)),
            fit=fit,
            prediction_error=prediction_error,
        )


def _marked(names: Sequence[str], marks: np.ndarray) -> list[str]:
    return [name for name, marked in zip(names, marks, strict=True) if marked]


def _prediction_error(regression: Regression, sample_weight: Any) -> PredictionError:
    rows, moments = regression.rows, regression.moments
    root_weight = math.sqrt(moments.weight)
    if isinstance(rows, Data) and rows.weights is not None:
        # The fit brought its weights to about one.
        given = float(inputs.real_array("sample_weight", sample_weight).max())
        root_weight *= math.sqrt(given) / math.sqrt(rows.weights.max())
    residual = math.sqrt(regression.mean_square / regression.spare) * root_weight / regression.unit
    constants, coef = regression.whitening[:2]
    leverage = regression.whitening._replace(
        intercept=constants / root_weight, coef=coef / root_weight
    )
    weighted = sample_weight is not None or float(moments.weight) != moments.rows
    return PredictionError(regression.spare, residual, leverage, weighted)
