"""A jump that spares coordinate descent its slow crawl along correlated columns.

Once the signs are known, the lasso is a smooth problem on the non-zero coefficients. This solves
that problem as Lawson and Hanson's inner loop does, dropping each coefficient that would cross
zero on the way. The cost never rises, and the ordinary test still decides convergence.
"""

import numpy as np

from linbench.backends.data import Array
from linbench.backends.solvers.problem import Problem

EPOCHS_BETWEEN_JUMPS = 100
_MOST_DROPS = 50
# With dependent columns the step then runs along their null direction, up to the first zero.
_DAMPING = 1e-13


def jump(problem: Problem, theta: Array) -> Array:
    columns = ((theta != 0) | (problem.low == problem.high)) & (problem.diagonal > 0)
    hessian, values = problem.hessian(columns), theta[columns]
    kinked = (problem.low != problem.high)[columns]
    pull = problem.target_products[columns] - problem.high[columns] * np.sign(values)
    damped = hessian + _DAMPING * np.diag(np.diag(hessian))
    free = np.arange(len(values))
    for _ in range(_MOST_DROPS):
        step = np.linalg.solve(damped[np.ix_(free, free)], (pull - hessian @ values)[free])
        shrinking = kinked[free] & (step * values[free] < 0)
        reach = np.where(shrinking, -values[free] / step, np.inf)
        length = reach.min(initial=1.0)
        values[free] = np.where(reach == length, 0.0, values[free] + length * step)
        if not length < 1:
            break
        free = free[reach != length]
    moved = theta.copy()
    moved[columns] = values
    return moved if np.isfinite(values).all() else theta
