"""Standard errors and confidence intervals of a least-squares fit."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Array
from linbench.backends.errors import InputError
from linbench.backends.solvers import direct, units
from linbench.backends.solvers.factors import DOUBLE, Factor, factors
from linbench.backends.source import Source
from linbench.model import inputs, placing
from linbench.model.options import Options, real_number
from linbench.model.result import Fit

_GOAL = 1e-11
# Polishing takes a pass for each coefficient, so it is kept to this many elements in all.
_POLISHED_ELEMENTS = 10**8


class Uncertainty(NamedTuple):
    """Each array is ordered as `Fit.theta` is."""

    standard_error: Array
    low: Array
    high: Array


def _require_least_squares(fit: Fit) -> None:
    if fit.options.l1 or fit.options.l2:
        raise InputError("a penalty biases the coefficients, so standard errors are not valid")
    if fit.options.positive:
        raise InputError("standard errors are not valid for coefficients with a bound")
    if fit.status != "converged":
        raise InputError("the solver stopped before converging, so standard errors are not valid")
    if fit.rows <= len(fit.theta):
        raise InputError("standard errors need more rows than coefficients")


def _variances(source: Source, factor: Factor, intercept: bool) -> Array:
    """Of the framed slopes and then the intercept, for a mean squared error of one on one row."""
    moments, norms, features = factor.moments, factor.norms, source.features
    means = (moments.frame.shift + moments.offset)[:features]
    wanted = np.column_stack([np.eye(features), means]) / norms[:, None]
    solved = factor.solve(wanted)
    variances = (wanted * solved).sum(axis=0)
    inexact = DOUBLE * factor.inverse_norm**0.5 > _GOAL
    if inexact and moments.rows * features**2 <= _POLISHED_ELEMENTS:
        # For the normal matrix N and z near inverse(N) g, 2 g.z - z.N z errs only to second order.
        for column, slopes in enumerate((solved / norms[:, None]).T):
            model = np.hstack([-slopes @ moments.offset[:features], slopes, 0.0])
            product = source.gram_product(moments.frame, (model, np.zeros_like(model)), True)[0]
            variances[column] += variances[column] - product @ model / moments.weight
    variances[-1] += intercept
    return variances


def uncertainty(
    fit: Fit, X: Any, y: Any = None, level: float = 0.95, sample_weight: Any = None
) -> Uncertainty:
    """Standard errors and intervals, from the rows that `fit` was made on.

    They assume independent errors of equal variance, or of variances inverse to the weights.

    Raises:
        InputError: They are not valid for this fit. The message says why.
    """
    from scipy.special import stdtrit

    level = real_number("level", level, zero=False, below=1)
    _require_least_squares(fit)
    if fit.weighted and sample_weight is None:
        raise InputError("standard errors need the sample_weight that the fit was made with")
    X, options, intercept = fit.aligned(X), Options(degree=fit.degree), fit.has_intercept
    with placing.cluster_for(X, options), np.errstate(all="ignore"):
        source = placing.place(X, y, sample_weight, options)[0]
        inputs.require_one_target(source.targets)
        if (source.moments().rows, source.features) != (fit.rows, len(fit.coef)):
            raise InputError("standard errors need the rows that the fit was made on")
        for factor in factors(source, intercept, 0.0, False):
            if DOUBLE * factor.inverse_norm < _GOAL:
                break
        if factor.rank < source.features:
            raise InputError(
                "some columns are constant or depend on others, so standard errors are not valid"
            )
        spare = fit.rows - len(fit.theta)
        theta = np.append(fit.intercept, fit.coef)
        variance = direct.squared_error(source, theta, intercept)[0] / spare
        framed = np.sqrt(variance * _variances(source, factor, intercept))
        scale = factor.moments.frame.scale
        errors = units.to_user(scale, framed[-1], framed[:-1], 0)[1 - intercept :]
        reach = stdtrit(spare, (1 + level) / 2) * errors
        return Uncertainty(errors, fit.theta - reach, fit.theta + reach)
