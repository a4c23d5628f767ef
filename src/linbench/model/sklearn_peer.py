"""The scikit-learn estimator that minimises the same cost as `linbench.fit`."""

from typing import Any


def estimator(
    total_weight: float,
    l1: float = 0.0,
    l2: float = 0.0,
    *,
    intercept: bool = True,
    positive: bool = False,
) -> Any:
    """`total_weight` is the number of rows, or the sum of their weights."""
    from sklearn import linear_model

    shared = {"fit_intercept": intercept, "positive": positive}
    if l1 or (l2 and positive):
        # The default tolerance stops four digits in, which would look like a disagreement.
        return elastic_net(linear_model, l1, l2, tol=1e-10, max_iter=100_000, **shared)
    if l2:
        return ridge(linear_model, total_weight, l2, **shared)
    return linear_model.LinearRegression(**shared)


def ridge(library: Any, total_weight: float, l2: float, **options: Any) -> Any:
    # Ridge penalises the sum of squares, where linbench penalises their mean.
    return library.Ridge(alpha=l2 * total_weight, **options)


def elastic_net(library: Any, l1: float, l2: float, **options: Any) -> Any:
    """`library` is `sklearn.linear_model`, or a module whose estimators take its parameters."""
    if l2:
        return library.ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), **options)
    return library.Lasso(alpha=l1, **options)
