"""Factorisations of the normal equations."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, qr, solve_triangular

from linbench.backends import thread_limit
from linbench.backends.data import Array
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.source import Source

DOUBLE, SINGLE = 2.0**-53, 2.0**-24
# A standardised column this close to the span of others is their rounded combination.
RANK_THRESHOLD = 2.0**-41
# Refinement from a Cholesky factor must gain at least this much with each pass.
SLOWEST_CONTRACTION = 1e-4
# With no pivot under this, no column is close to a combination of others.
_SOUND_PIVOT = 0.7
# Beyond this norm of the inverse, QR's mix could cost small slopes their eleventh digit.
_MILD_INVERSE = 2**13


class Dependence(NamedTuple):
    """Standardised columns `dependent` equal columns `basic` times `mix`."""

    basic: np.ndarray
    dependent: np.ndarray
    mix: Array
    root: Array  # its Gram matrix is that of all the standardised columns
    rough: bool = False  # whether `mix` needs refining

    def involved(self) -> np.ndarray:
        """The columns on either side, in order. Constant ones are on neither."""
        sides = self.basic[self.mix.any(axis=1)], self.dependent[self.mix.any(axis=0)]
        return np.sort(np.concatenate(sides))


class Factor(NamedTuple):
    """Solves the normal equations of the standardised features. Constant ones get zero."""

    moments: Moments
    ridge: Array  # the l2 penalty on each framed slope
    norms: Array  # what standardising divides by; one for a constant column
    solve: Callable[[Array], Array]
    inverse_norm: float  # an estimate of the norm of the inverse
    roundoff: float  # of the sums that it was made from
    rank: int
    dependence: Dependence | None = None
    # The triangular factor of the columns `basic`, which are all of them by default.
    upper: Array | None = None
    basic: np.ndarray | slice = slice(None)

    def inverse_root(self) -> Array:
        """A matrix L for which L L' inverts the normal matrix."""
        assert self.upper is not None, "a wide ridge has no triangular factor"
        root = np.zeros((len(self.norms), len(self.upper)))
        root[self.basic] = np.triu(lapack.dtrtri(self.upper)[0])
        return root


def standardise(
    covariance: Array, variance: Array, scale: Array, l2: float, features: int
) -> tuple[Array, Array, int, Array]:
    """Ridge, norms, the count of varying columns, and the normal matrix with a unit diagonal."""
    ridge = (np.sqrt(l2) * scale[:features]) ** 2
    norms = np.sqrt(variance[:features] + ridge)
    constant = norms == 0
    norms, varying = norms + constant, features - int(constant.sum())
    shown = features if covariance.shape[0] == covariance.shape[1] else 0
    inverse = 1 / norms[:shown]
    matrix = covariance[:shown, :shown] * inverse
    matrix *= inverse.reshape(shown, 1)
    for column in range(shown):
        matrix[column, column] = 1.0
    return ridge, norms, varying, matrix


def cholesky(matrix: Array, single: bool = False) -> tuple[Array, float]:
    """The upper factor, overwriting `matrix`, and the estimated 1-norm of the inverse."""
    with thread_limit.for_lapack(len(matrix)):
        factorise = lapack.spotrf if single else lapack.dpotrf
        upper, failed = factorise(matrix.T, overwrite_a=True, clean=False)
    return upper, np.inf if failed else inverse_norm_of(upper)


def inverse_norm_of(upper: Array) -> float:
    reciprocal = (lapack.spocon if upper.dtype == np.float32 else lapack.dpocon)(upper, 1.0)[0]
    if not reciprocal > 0:
        return np.inf
    # LAPACK starts from a vector of ones, and so can miss that two columns nearly cancel.
    pivots = np.abs(upper.diagonal())
    least = int(pivots.argmin())
    if pivots[least] > _SOUND_PIVOT:
        return 1 / reciprocal
    column = _solve_with(upper, np.eye(1, len(upper), least)[0])
    return max(1 / reciprocal, float(np.abs(column).sum()))


def refines_quickly(roundoff: float, inverse_norm: float) -> bool:
    """Passes cost less than a float32 Gram matrix saves, so more of them are allowed there."""
    return roundoff * inverse_norm < SLOWEST_CONTRACTION * (30 if roundoff > DOUBLE else 1)


def _solve_with(upper: Array, right: Array) -> Array:
    if upper.dtype == np.float32:
        size = np.abs(right).max() or 1.0  # a late correction is below float32's range
        return blas.strsv(upper, blas.strsv(upper, right / size, trans=1)).astype(float) * size
    if right.ndim > 1:
        return lapack.dpotrs(upper, right)[0]
    return blas.dtrsv(upper, blas.dtrsv(upper, right, trans=1))


def on_basic_columns(upper: Array, basic: np.ndarray | None = None) -> Callable[[Array], Array]:
    """Solves with the factor of the columns `basic`, by default all. The others get zero."""

    def solve(right: Array) -> Array:
        result = np.zeros_like(right)
        result[basic] = _solve_with(upper, right[basic])
        return result

    return partial(_solve_with, upper) if basic is None else solve


def centred_triangle(source: Source, moments: Moments, intercept: bool) -> Array:
    """A matrix R for which R'R is the features' covariance, accurate where that is not."""
    triangle = source.triangle(moments.frame)[int(intercept) :, 1 : source.features + 1]
    return triangle * (moments.variance[: source.features] > 0) / np.sqrt(moments.weight)


def without_dust(mix: Array, inverse_norm: float) -> Array:
    """Rounding here would tie together columns whose units may differ enormously."""
    dust = 64 * DOUBLE * np.sqrt(inverse_norm) * np.abs(mix).max(axis=0)
    return np.where(np.abs(mix) < np.minimum(dust, 1e-9), 0.0, mix)


def pivoted(root: Array, moments: Moments, ridge: Array, norms: Array) -> Factor:
    """From `root`, whose Gram matrix is the normal matrix, by QR with column pivoting."""
    upper, order = qr(root, mode="r", pivoting=True, check_finite=False)
    rank = int(np.count_nonzero(np.abs(np.diag(upper)) > RANK_THRESHOLD))
    basic, leading = order[:rank], np.asfortranarray(upper[:rank, :rank])
    solve = on_basic_columns(leading, basic) if rank else np.zeros_like
    inverse_norm = inverse_norm_of(leading) if rank else 1.0
    dependence = None
    if 0 < rank < len(order):
        mix = solve_triangular(leading, upper[:rank, rank:], check_finite=False)
        mix, rough = without_dust(mix, inverse_norm), inverse_norm > _MILD_INVERSE
        dependence = Dependence(basic, order[rank:], mix, root, rough)
    return Factor(
        moments, ridge, norms, solve, inverse_norm, DOUBLE, rank, dependence, leading, basic
    )


def wide_ridge(root: Array, moments: Moments, ridge: Array, norms: Array) -> Factor:
    """The Woodbury identity, whose cost is linear in the number of features."""
    penalty_root = np.sqrt(ridge) / norms
    _, singular, right_vectors = np.linalg.svd(root / penalty_root, full_matrices=False)
    taken = singular**2 / (1 + singular**2)

    def solve(right: Array) -> Array:
        scaled = right / penalty_root
        return (scaled - (taken * (right_vectors @ scaled)) @ right_vectors) / penalty_root

    return Factor(moments, ridge, norms, solve, 1 + singular[0] ** 2, DOUBLE, len(norms))
