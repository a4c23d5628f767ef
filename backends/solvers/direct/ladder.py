"""The order in which `direct` tries the factorisations: from the cheapest to the most careful."""

from collections.abc import Iterator

import numpy as np

from linbench.backends.base import LARGE_MATRIX
from linbench.backends.solvers.direct import factors, ties, wide
from linbench.backends.solvers.direct.factors import DOUBLE, SINGLE, Factor
from linbench.backends.solvers.source import Source
from linbench.backends.solvers.units import for_model


def climb(source: Source, intercept: bool, l2: float, single: bool) -> Iterator[Factor]:
    """Each factorisation whose condition estimate allows it. The last one always works."""
    large = source.features > LARGE_MATRIX
    standardise = source.compile(factors.standardise)
    for roundoff in (SINGLE, DOUBLE) if single else (DOUBLE,):
        moments = for_model(source.moments(roundoff == SINGLE), intercept, l2)
        sums = moments.covariance, moments.variance, moments.frame.scale, l2, source.features
        ridge, norms, varying, matrix = standardise(*sums)
        if not moments.complete:
            continue
        # Each element errs in proportion to its size, so correlated columns' errors add up.
        squares = np.einsum("ij,ij", matrix, matrix) / len(matrix) if roundoff == SINGLE else 1
        upper, inverse_norm = factors.cholesky(matrix, large and roundoff == SINGLE)
        solve, error = factors.on_basic_columns(upper), roundoff * float(squares) ** 0.5
        factor = Factor(moments, ridge, norms, solve, inverse_norm, error, varying, upper=upper)
        if factors.refines_quickly(roundoff, inverse_norm):
            yield factor
        elif not l2 and (tied := ties.confirmed(source, factor, standardise(*sums)[3], intercept)):
            yield tied
    rows = wide.row_space(source, moments, intercept) if l2 else None
    if rows and (by_rows := wide.ridge_factor(rows, l2, ridge, norms)):
        yield by_rows
    root = factors.centred_triangle(source, moments, intercept) / norms
    if l2:
        if not moments.complete and len(root) and (ridge / norms**2).min() > 1e-10:
            yield factors.wide_ridge(root, moments, ridge, norms)
        root = np.vstack([root, np.diag(np.sqrt(ridge) / norms)])
    yield factors.pivoted(root if len(root) else np.zeros((1, len(norms))), moments, ridge, norms)
