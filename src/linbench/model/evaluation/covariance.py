"""The covariance of least-squares coefficients: the classical one, and HC3.

Both work from the whitened design, whose weighted columns are orthonormal in the mean.
"""

import operator
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from functools import cached_property, partial

import numpy as np

from linbench.backends import forks
from linbench.backends.base import Backend
from linbench.backends.data import Array, Data
from linbench.backends.numerics.powers import Powers
from linbench.backends.solvers.catalog import DIRECT
from linbench.backends.solvers.direct import ladder, least_squares
from linbench.backends.solvers.direct.factors import DOUBLE, Factor
from linbench.backends.solvers.direct.refinement import SAFETY, refine
from linbench.backends.solvers.units import FramedModel
from linbench.errors import InputError
from linbench.model import inputs, sources
from linbench.model.distributed.partitions import Partitions
from linbench.model.evaluation.dependence import DependentColumns, describe_dependence
from linbench.model.options import Options
from linbench.model.polynomial import Polynomial

_GOAL = 1e-11
# Polishing takes a pass for each coefficient, so it is kept to this many elements in all.
_POLISHED_ELEMENTS = 10**8
_BLOCK_ELEMENTS = 2**17


def _require_full_rank(factor: Factor, kept: np.ndarray, names: Sequence[str]) -> None:
    if factor.rank == kept.sum():
        return
    constant = np.flatnonzero(kept & (factor.moments.variance[: len(kept)] == 0)).tolist()
    dependent = factor.dependence.involved().tolist() if factor.dependence else []
    cause = describe_dependence([names[j] for j in dependent], [names[j] for j in constant])
    raise DependentColumns(f"{cause}, so standard errors are not valid", dependent, constant)


def _scatter(
    whitening: Polynomial, model: Polynomial, weight: float, unit: float, data: Data, _: int = 0
) -> Array:
    """These rows' share of HC3's covariance (MacKinnon and White, 1985), whitened."""
    size = len(whitening.coef)
    scatter, step = np.zeros((size, size)), _BLOCK_ELEMENTS // size + 1
    for start in range(0, len(data.x), step):
        x, y, weights, _low = data.take(slice(start, start + step))
        whitened, shares = whitening.predict(x), (1.0 if weights is None else weights) / weight
        slack = 1 - shares * np.einsum("rc,rc->r", whitened, whitened)
        if slack.min() < 1e-9:
            raise InputError(
                "one row alone settles a coefficient, as a category's only row does, "
                "so robust standard errors are not defined"
            )
        whitened *= ((y[:, 0] - model.predict(x)) * unit * shares / slack)[:, None]
        with forks.PutOff():
            scatter += whitened.T @ whitened
    return scatter


class Regression:
    """The least-squares fit of these rows, made again in the frame.

    Theta as rounded in the caller's units cannot give the residuals of columns far from zero.
    Errors here are in the frame's scale of the target. Call this within the backend's scope.
    """

    def __init__(
        self, backend: Backend, rows: Data | Partitions, options: Options, kept: np.ndarray,
        names: Sequence[str],
    ) -> None:  # fmt: skip
        """`kept` marks the terms in the model, by power and feature."""
        self.rows, self.intercept, self.kept = rows, options.intercept, kept.ravel()
        source = sources.hold(backend, rows, Powers(1))
        inputs.require_one_target(source.targets)
        if source.features != kept.shape[1]:
            raise InputError("standard errors need the rows that the fit was made on")
        if options.degree == 1:
            source.moments()  # so that one pass serves the basis and the fit
        self.basis = sources.basis_of(source, options, DIRECT.name)
        if options.degree > 1:
            source = sources.hold(backend, rows, self.basis.powers(None if kept.all() else kept))
        for factor in ladder.climb(source, self.intercept, 0.0, False):
            if DOUBLE * factor.inverse_norm < _GOAL:
                break
        _require_full_rank(factor, self.kept, names)
        self.source, self.factor, self.moments = source, factor, factor.moments
        goal = least_squares.goal_for(self.moments.rows, "float64")
        found = refine(source, factor, source.features, self.intercept, goal)
        self.model = FramedModel(self.moments.frame, found.high, found.low)
        mean_square = least_squares.squared_error(source, self.model, self.intercept)
        # A perfect fit's residuals are only the rounding of theta, and no test can rest on them.
        least = (SAFETY * DOUBLE) ** 2 * self.moments.variance[-1]
        self.mean_square = max(mean_square, least)
        self.is_perfect = mean_square <= max(least, goal**2 * self.moments.variance[-1])
        self.spare = self.moments.rows - int(self.kept.sum()) - self.intercept
        self.unit = float(self.moments.frame.scale[-1])

    @cached_property
    def _inverse_root(self) -> Array:
        """Takes the standardised columns to the whitened ones."""
        root = self.factor.inverse_root()
        return root[:, np.abs(root[self.kept]).any(axis=0)] * self.kept[:, None]

    @cached_property
    def whitening(self) -> Polynomial:
        """A row's whitened columns, with the intercept's first if there is one."""
        scale, shift = self.moments.frame
        slopes = self._inverse_root * (scale[:-1] / self.factor.norms)[:, None]
        to_centred = self.basis.centred_map()
        from_means = to_centred[0, 1:] - (shift / scale)[:-1] - (self.moments.offset / scale)[:-1]
        constants, coef = from_means @ slopes, (to_centred[1:, 1:] @ slopes).T
        if self.intercept:
            constants, coef = np.append(1.0, constants), np.vstack([np.zeros(len(slopes)), coef])
        return Polynomial(constants, coef, self.basis.degree, self.basis.centre, self.basis.scale)

    @cached_property
    def _robust_covariance(self) -> Array:
        """Of the whitened columns' coefficients."""
        model = self.basis.centred(self.model)
        scatter = partial(_scatter, self.whitening, model, self.moments.weight, self.unit)
        if isinstance(self.rows, Partitions):
            return self.rows.reduce(scatter, operator.add)
        return scatter(Data(*(p if p is None else inputs.real_array("X", p) for p in self.rows)))

    def _classical_variances(self, levels: Array, wanted: Array) -> Array:
        factor, moments = self.factor, self.moments
        solved = factor.solve(wanted)
        variances = (wanted * solved).sum(axis=0)
        inexact = DOUBLE * factor.inverse_norm**0.5 > _GOAL
        if inexact and moments.rows * len(wanted) ** 2 <= _POLISHED_ELEMENTS:
            # For the normal matrix N and z near inverse(N) g, 2 g.z - z.N z errs to second order.
            for column, slopes in enumerate((solved / factor.norms[:, None]).T):
                model = np.hstack([-slopes @ moments.offset[:-1], slopes, 0.0])
                product = self.source.gram_product(moments.frame, (model, 0 * model), True)[0]
                variances[column] += variances[column] - product @ model / moments.weight
        return (variances + levels**2) * self.mean_square / self.spare

    def standard_errors(self, robust: bool) -> Array:
        """Of any intercept and the kept raw coefficients, in the caller's units."""
        scale, shift = self.moments.frame
        chosen = np.append(self.intercept, self.kept)
        matrix, units = (part[chosen] for part in self.basis.raw_map())
        # Each is a multiple of the model's value at the means, plus some of each slope.
        levels = matrix[:, 0] * self.intercept
        wanted = matrix[:, 1:] * scale[:-1] - np.outer(levels, (shift + self.moments.offset)[:-1])
        sizes = np.maximum(np.abs(wanted).max(axis=1), np.abs(levels))
        levels, wanted = levels / sizes, wanted.T / sizes / self.factor.norms[:, None]
        if robust:
            whitened = np.vstack([levels, self._inverse_root.T @ wanted])[1 - self.intercept :]
            variances = (whitened * (self._robust_covariance @ whitened)).sum(axis=0)
        else:
            variances = self._classical_variances(levels, wanted)
        with localcontext(Context(30, traps=[])):
            parts = zip(np.sqrt(variances).tolist(), sizes.tolist(), units, strict=True)
            target = Decimal(self.unit)
            return np.array([float(Decimal(a) * Decimal(b) * c / target) for a, b, c in parts])

    def unexplained(self) -> float:
        """One less R², which without an intercept is measured from zero."""
        total = self.moments.variance[-1]
        return min(float(self.mean_square / total), 1.0) if total else np.nan

    def f_statistic(self, robust: bool) -> float:
        """Wald's test that every slope is zero."""
        count, first = int(self.kept.sum()), int(self.intercept)
        if self.is_perfect:
            return np.nan
        if not robust:
            return float((1 / np.float64(self.unexplained()) - 1) * self.spare / count)
        standardised = self.model.high[1:-1] * self.factor.norms
        slopes = np.linalg.solve(self._inverse_root[self.kept], standardised[self.kept])
        covariance = self._robust_covariance[first:, first:]
        if np.linalg.matrix_rank(covariance, hermitian=True) < count:
            return np.nan
        return float(slopes @ np.linalg.solve(covariance, slopes)) / count
