"""Dependent columns, found in the Gram matrix and confirmed by one pass in place of a whole QR."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from linbench.backends import thread_limit
from linbench.backends.data import Array
from linbench.backends.solvers.direct.factors import (
    DOUBLE,
    RANK_THRESHOLD,
    Dependence,
    Factor,
    inverse_norm_of,
    on_basic_columns,
    refines_quickly,
    without_dust,
)
from linbench.backends.solvers.direct.minimum_norm import MOST_REFINED, refined_mix
from linbench.backends.solvers.direct.refinement import SAFETY, standardised_slope
from linbench.backends.solvers.source import Source

# What rounding alone leaves of a combination of length one that should cancel.
CANCELLED = 64 * DOUBLE
# Up to this norm of the inverse, a mix from the Gram matrix is as good as one from QR.
_MILD_INVERSE = 64
_MIX_GOAL = 5e-12


@lru_cache(maxsize=64)
def _amounts(count: int) -> Array:
    return np.random.default_rng(count).uniform(1, 2, count)


class Split(NamedTuple):
    """By a Gram matrix, the vectors `dependent` seem to be the vectors `basic` times `mix`."""

    basic: np.ndarray
    dependent: np.ndarray
    upper: Array
    inverse_norm: float
    mix: Array

    def probe(self) -> Array:
        """A combination that cancels if each dependent vector's does, and by no likely chance
        otherwise."""
        amounts = _amounts(len(self.dependent))
        probe = np.zeros(len(self.basic) + len(amounts))
        probe[self.basic], probe[self.dependent] = -self.mix @ amounts, amounts
        return probe


def split(matrix: Array, roundoff: float) -> Split | None:
    """By Cholesky with pivoting, which overwrites `matrix`. Its diagonal must be one."""
    least_pivot = min(roundoff**0.5, 2**16 * roundoff)  # well clear of a long relation's rounding
    upper, order, rank, _ = lapack.dpstrf(matrix.T, least_pivot, overwrite_a=True)
    if not 0 < rank < len(matrix):
        return None
    leading, edge = np.asfortranarray(np.triu(upper[:rank, :rank])), upper[:rank, rank:]
    mix = blas.dtrsm(1.0, leading, edge)
    unexplained = 1 - (edge * edge).sum(axis=0)
    if (unexplained > SAFETY**2 * roundoff * (1 + np.abs(mix).sum(axis=0)) ** 2).any():
        return None
    return Split(order[:rank] - 1, order[rank:] - 1, leading, inverse_norm_of(leading), mix)


def in_whole_numbers(found: Split, sizes: Array, roundoff: float) -> Array | None:
    """The exact mix, if in the caller's units it is whole, as for indicators, totals and copies."""
    mix, unit = found.mix, sizes[found.basic, None] / sizes[found.dependent]
    doubt = SAFETY * roundoff * found.inverse_norm * np.sqrt(1 + (mix * mix).sum(axis=0))
    dust = np.abs(mix) <= doubt
    whole = np.where(dust, 0.0, np.rint(mix / unit) * unit)
    plainly = (dust | (unit > SAFETY**2 * doubt)) & (np.abs(whole - mix) <= doubt)
    return whole if plainly.all() else None


def _distances(source: Source, factor: Factor, probe: Array, centring: bool) -> tuple[float, float]:
    """The root mean square of the probe's column, and of what the basic columns leave of that."""
    moments, model = factor.moments, np.zeros(len(factor.moments.offset) + 1)
    model[1 : len(probe) + 1] = probe / factor.norms
    model[0] = -model[1:] @ moments.offset
    product = source.gram_product(moments.frame, (model, 0 * model), False)[0]
    mean, gradient = standardised_slope(
        product, moments.weight, centring, model, factor.ridge, factor.norms, moments.offset,
        moments.variance,
    )  # fmt: skip
    square = abs(product @ model) / moments.weight
    left = abs(square - mean * mean - gradient @ factor.solve(gradient))
    return square**0.5, left**0.5


def _tied(whole: Factor, found: Split) -> Factor:
    basic, dependent, upper, inverse_norm, mix = found
    moments, norms = whole.moments, whole.norms
    if whole.roundoff > DOUBLE:
        # The shifts are means of the same rows, so they obey the dependence. These must too.
        offset = moments.offset.copy()
        offset[dependent] = (offset[basic] / norms[basic]) @ mix * norms[dependent]
        moments = moments._replace(offset=offset)
    root = np.empty((len(basic), len(norms)))
    with thread_limit.for_lapack(len(norms)):
        root[:, basic], root[:, dependent] = upper, upper @ mix
    return whole._replace(
        moments=moments, solve=on_basic_columns(upper, basic), inverse_norm=inverse_norm,
        rank=whole.rank - len(dependent), upper=upper, basic=basic,
        dependence=Dependence(basic, dependent, mix, root),
    )  # fmt: skip


def confirmed(source: Source, whole: Factor, matrix: Array, centring: bool) -> Factor | None:
    """The factor of the basic columns, where `whole`, that of all, failed on `matrix`."""
    with thread_limit.for_lapack(len(matrix)):
        found = split(matrix, whole.roundoff)
    if found is None or not refines_quickly(whole.roundoff, found.inverse_norm):
        return None
    sizes = whole.norms / whole.moments.frame.scale[: len(matrix)]
    exact = in_whole_numbers(found, sizes, whole.roundoff)
    if exact is None and whole.roundoff > DOUBLE:
        return None
    found = found._replace(
        mix=without_dust(found.mix, found.inverse_norm) if exact is None else exact
    )
    factor, probe = _tied(whole, found), found.probe()
    as_mixed, at_best = _distances(source, factor, probe, centring)
    allowed = min(CANCELLED * float(np.linalg.norm(probe)), RANK_THRESHOLD)
    good = exact is not None or found.inverse_norm <= _MILD_INVERSE
    few = len(found.dependent) <= MOST_REFINED
    if as_mixed <= allowed and (good or not few):
        return factor
    if not (at_best <= allowed and few and whole.roundoff == DOUBLE):
        return None
    mix = refined_mix(source, factor, found.basic, found.dependent, centring, _MIX_GOAL)[0]
    return _tied(whole, found._replace(mix=without_dust(mix, found.inverse_norm)))
