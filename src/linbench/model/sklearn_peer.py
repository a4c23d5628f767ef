"""The scikit-learn estimator that minimises the same cost as `linbench.fit`."""

from importlib import import_module
from typing import Any


def estimator(
    total_weight: float,
    l1: float = 0.0,
    l2: float = 0.0,
    *,
    intercept: bool = True,
    positive: bool = False,
    tol: float = 1e-10,
) -> Any:
    """`total_weight` is the number of rows, or the sum of their weights."""
    from sklearn.linear_model import LinearRegression

    shared = {"fit_intercept": intercept, "positive": positive}
    if l1 or (l2 and positive):
        # The default tolerance stops four digits in, which would look like a disagreement.
        return elastic_net("sklearn.linear_model", l1, l2, tol=tol, max_iter=100_000, **shared)
    return ridge(total_weight, l2, **shared) if l2 else LinearRegression(**shared)


def ridge(total_weight: float, l2: float, **options: Any) -> Any:
    from sklearn.linear_model import Ridge

    # Ridge penalises the sum of squares, where linbench penalises their mean.
    return Ridge(alpha=l2 * total_weight, **options)


def elastic_net(module: str, l1: float, l2: float, **options: Any) -> Any:
    """From `module`, which is scikit-learn's or one with the same parameters."""
    library = import_module(module)
    if l2:
        return library.ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), **options)
    return library.Lasso(alpha=l1, **options)
