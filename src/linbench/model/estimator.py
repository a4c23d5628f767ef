"""`linbench.LinearRegression`, for scikit-learn's pipelines and searches."""

import os
from contextlib import nullcontext
from dataclasses import fields
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from linbench.backends import thread_limit
from linbench.backends.data import Array
from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.distributed import dask_input
from linbench.model.fitting import fit_each
from linbench.model.options import Options, checked_options
from linbench.model.polynomial import Polynomial

# The solvers' first pass finds NaN and infinity at no cost.
_CHECKS: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
_PARAMETER_OF = {"intercept": "fit_intercept", "max_epochs": "max_iter"}
_IN_ORDER = itemgetter(*(_PARAMETER_OF.get(one.name, one.name) for one in fields(Options)))


def _is_plain(values: Any, dimensions: tuple[int, ...]) -> bool:
    """Whether scikit-learn's checks, which cost more than a small fit, would change nothing."""
    return (
        type(values) is np.ndarray
        and values.dtype.kind in "fiu"
        and values.ndim in dimensions
        and values.size > 0
    )


def _values(y: Any) -> Any:
    return y.to_numpy() if hasattr(y, "iloc") else y


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Least squares, ridge, lasso or elastic net on dense data, by `linbench.fit`.

    The parameters are that function's, with `fit_intercept`, `max_iter` and `random_state` for
    `intercept`, `max_epochs` and `seed`. `n_jobs` caps the threads that linbench starts, by
    default one for each core. X is never changed, whatever `copy_X` says.

    After `fit`, `coef_`, `intercept_` and `rank_` have scikit-learn's shapes. `n_iter_` is the
    most epochs that a target took, and 1 for the direct solver.
    """

    intercept_: Any

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        backend: str = "auto",
        device: str = "cpu",
        dtype: str = "float64",
        degree: int = 1,
        l1: float = 0.0,
        l2: float = 0.0,
        learning_rate: float | None = None,
        momentum: float | None = None,
        epochs: int | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        standardize: bool = True,
        start: Any = None,
        stop_cost: float | None = None,
        random_state: Any = 0,
    ) -> None:
        parameters = dict(locals())
        del parameters["self"]
        self.__dict__.update(parameters)

    def _checked_options(self) -> Options:
        seed = self.random_state
        if type(seed) is not int:
            seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        values = _IN_ORDER(vars(self) | {"seed": seed, "history": None, "callback": None})
        return checked_options(*values)

    def _threads(self) -> Any:
        jobs = self.n_jobs
        if jobs is None:
            return nullcontext()
        if not isinstance(jobs, Integral) or jobs == 0:
            raise InputError(f"n_jobs must be None or a whole number other than 0, not {jobs!r}")
        count = int(jobs)
        return thread_limit.at_most(
            max(1, count if count > 0 else (os.cpu_count() or 1) + 1 + count)
        )

    def _stays_in_place(self, X: Any) -> bool:
        return dask_input.is_lazy(X) or (self.device != "cpu" and inputs.on_gpu(X))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self._checked_options()
        if (_is_plain(X, (2,)) and _is_plain(y, (1, 2))) or self._stays_in_place(X):
            self.__dict__.pop("feature_names_in_", None)
        elif inputs.is_numeric_frame(X) and _is_plain(plain_y := _values(y), (1, 2)):
            validate_data(self, X, skip_check_array=True)
            X, y = inputs.as_columns(X) or inputs.matrix("X", X), plain_y
        else:
            checks = _CHECKS, _CHECKS | {"ensure_2d": False}
            # scikit-learn would read the numbers under a mask as data.
            inputs.require_unmasked(X=X, y=y)
            X, y = validate_data(self, X, y, validate_separately=checks)
        with self._threads():
            fits = fit_each(X, y, sample_weight, options, several=True)
        if getattr(y, "ndim", 1) == 1:
            self.coef_, self.intercept_ = fits[0].coef, np.float64(fits[0].intercept)
        else:
            self.coef_ = np.array([fit.coef for fit in fits])
            self.intercept_ = (
                np.array([fit.intercept for fit in fits]) if options.intercept else 0.0
            )
        self.n_features_in_ = len(fits[0].coef) // options.degree
        self._far = None
        if any(fit.centred for fit in fits):
            self._far = np.append(self.intercept_, self.coef_), [fit.equation for fit in fits]
        self.rank_, self.n_iter_ = fits[0].rank, max(1, *[fit.epochs for fit in fits])
        return self

    def predict(self, X: Any) -> Array:
        if "coef_" not in vars(self):
            check_is_fitted(self)
        named = "feature_names_in_" in vars(self)
        width = getattr(self, "n_features_in_", None)
        if dask_input.is_lazy(X):
            return dask_input.map_rows(self._predict, X)
        if self._stays_in_place(X):
            X = inputs.matrix("X", X)
        elif named or not _is_plain(X, (2,)) or X.shape[1] != width:
            inputs.require_unmasked(X=X)
            X = validate_data(self, X, reset=False, **_CHECKS)
        return self._predict(X)

    def _predict(self, X: Any) -> Array:
        coef, far = np.asarray(self.coef_, dtype=np.float64), vars(self).get("_far")
        # Coefficients that were set by hand since the fit are taken as they are.
        if far and np.array_equal(far[0], np.append(self.intercept_, coef)):
            predicted = np.column_stack([equation.predict(X) for equation in far[1]])
            predicted = predicted.reshape(len(predicted), *coef.shape[:-1])
        else:
            degree = max(1, coef.shape[-1] // X.shape[1])
            predicted = Polynomial(self.intercept_, coef, degree).predict(X)
        # NaN in a row spreads to its prediction, unless a library skips a slope of zero.
        if not (np.isfinite(predicted).all() and coef.all()):
            assert_all_finite(check_array(X, **_CHECKS), input_name="X")
        return predicted
