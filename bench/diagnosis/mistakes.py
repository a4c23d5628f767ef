"""Recognising a familiar mistake by the answer that it gives."""

import numpy as np

from linbench.bench.diagnosis.case import Case, coefficient
from linbench.bench.diagnosis.descent import RAW, STANDARDISED, Frame
from linbench.bench.report.formatting import count, listing

# A pattern must account for all but this share of what is wrong.
_UNEXPLAINED = 1e-3
_MOST_PLACES = 10


def explains(case: Case, theta: np.ndarray, pattern: np.ndarray) -> bool:
    return case.distance(theta, pattern) <= _UNEXPLAINED * case.error(theta)


def intercept_is_last(case: Case, theta: np.ndarray) -> bool:
    return case.error(np.roll(theta, 1)) < 0.1 * min(1, case.error(theta))


def in_the_answer(case: Case, theta: np.ndarray) -> str:
    """A mistake that no unfinished descent could be taken for; empty if none shows."""
    right, X = case.right, np.asarray(case.X, np.float64)
    level, standardised = float(case.y.mean()), Frame(X, STANDARDISED)
    if explains(case, theta, np.append(theta[0], right[1:])):
        return f"its slopes are right, but {_about_the_intercept(case, theta[0], level)}"
    if explains(case, theta, np.append(0, np.linalg.lstsq(X, case.y)[0])):
        return "it fits no intercept: add a column of ones, or a bias"
    if explains(case, theta, standardised.inside(right)):
        return "its theta is that of the standardised columns: convert it back to X's own units"
    if explains(case, theta, np.append(level, 0 * right[1:])):
        return (
            "its slopes are zero: look for predictions of shape (rows, 1) less a y of shape "
            "(rows,), which broadcasts to a square"
        )
    if advice := _in_a_formula(case, theta, standardised):
        return advice
    if len(theta) < 3:
        return ""
    times = float(theta @ right / (right @ right))
    if explains(case, theta, times * right):
        return f"every coefficient is {times:.6g} times the right one"
    return "" if case.l1 else _in_the_penalty(case, theta)


def _in_a_formula(case: Case, theta: np.ndarray, standardised: Frame) -> str:
    """Slips in the formula "covariance over variance"."""
    rows, slopes = len(case.y), standardised.inside(case.right)[1:]

    def has(slopes: np.ndarray) -> bool:
        return explains(case, theta, standardised.outside(np.append(case.y.mean(), slopes)))

    if has(slopes * rows / (rows - 1)) or has(slopes * (rows - 1) / rows):
        return "its slopes are off by n / (n - 1): np.cov divides by n - 1, and np.var by n"
    if has(case.y @ standardised.design[:, 1:] / rows):
        return "it fits each column alone, which is right only if they are uncorrelated"
    return ""


def _in_the_penalty(case: Case, theta: np.ndarray) -> str:
    pulls = -_gradient(Frame(case.X, RAW), case, theta)
    l1 = float(np.abs(pulls[1:]).max())
    if not case.l2 and _shrinks_alike(theta[1:], pulls[1:], l1):
        return f"its slopes are those of a lasso penalty of l1={l1:.4g}, not 0"
    l2 = float(pulls[1:] @ theta[1:] / (theta[1:] @ theta[1:]))
    fits = np.abs(pulls - l2 * theta) <= _UNEXPLAINED * np.abs(pulls[1:]).max()
    if not fits[1:].all():
        return ""
    if not np.isclose(l2, case.l2, rtol=_UNEXPLAINED, atol=0):
        return f"its slopes are those of a ridge penalty of l2={l2:.4g}, not {case.l2:g}"
    return "it penalises the intercept too: only the slopes should be" if fits[0] else ""


def _shrinks_alike(slopes: np.ndarray, pulls: np.ndarray, l1: float) -> bool:
    kept = slopes != 0
    alike = np.allclose(pulls[kept], l1 * np.sign(slopes[kept]), rtol=_UNEXPLAINED, atol=0)
    return bool(kept.sum() > 1 and alike)


def rounding(case: Case, theta: np.ndarray, easy: np.ndarray) -> str:
    """`easy` is its answer on other data, so that round numbers are no accident."""
    both = np.append(theta, easy)
    places = next((n for n in range(_MOST_PLACES) if np.array_equal(both, both.round(n))), None)
    if places is None or case.error(case.right.round(places)) <= case.tolerance:
        return ""
    if places:
        return f"it rounds theta to {count(places, 'decimal')}: return it unrounded"
    return "theta holds only whole numbers: look for an array of integers, or a lost update"


def in_the_gradient(case: Case, theta: np.ndarray) -> str:
    """Which coefficients have come to rest where the cost still falls."""
    for units in RAW, STANDARDISED:
        sizes = np.abs(_gradient(Frame(case.X, units), case, theta))
        resting = sizes <= _UNEXPLAINED * sizes.max()
        if case.l1 or case.l2 or not resting.any():
            continue
        if resting[1:].all():
            return _about_its_gradient(case, theta)
        names = np.array([coefficient(index) for index in range(len(theta))])
        at_zero, astray = listing(names[resting]), listing(names[~resting])
        return (
            f"the cost's gradient there is zero for {at_zero}, but not for {astray}: "
            "see that each slope's gradient uses that slope's own column of X"
        )
    return ""


def _gradient(frame: Frame, case: Case, theta: np.ndarray) -> np.ndarray:
    return frame.design.T @ (frame.design @ frame.inside(theta) - case.y) / len(case.y)


def _about_the_intercept(case: Case, intercept: float, level: float) -> str:
    def is_at(value: float) -> bool:
        return abs(intercept - value) <= _UNEXPLAINED * abs(intercept - case.right[0])

    theta = np.append(intercept, case.right[1:])
    if is_at(0):
        return "its intercept is zero: it should be mean(y) - mean(X) @ slopes"
    if is_at(level):
        return "its intercept is mean(y), that of the centred columns: subtract mean(X) @ slopes"
    if is_at(2 * level - case.right[0]):
        return "its intercept adds mean(X) @ slopes to mean(y): subtract it"
    if _column_for_y(case, theta) is not None:
        return _about_its_gradient(case, theta)
    return (
        "its intercept is not: if it has both a column of ones and a bias, "
        "the intercept is split between the two, so keep only one; "
        "if it works the intercept out, that is mean(y) - mean(X) @ slopes, in X's own units"
    )


def _column_for_y(case: Case, theta: np.ndarray) -> int | None:
    """The column whose mean the predictions have, where they should have y's."""
    means = case.X.mean(axis=0)
    height = theta[0] + means @ theta[1:]
    alike = np.abs(means - height) <= _UNEXPLAINED * abs(case.y.mean() - height)
    return int(alike.argmax()) if alike.any() else None


def _about_its_gradient(case: Case, theta: np.ndarray) -> str:
    column = _column_for_y(case, theta)
    fault = "is wrong" if column is None else f"subtracts X[:, {column}] where y belongs"
    return f"the intercept's gradient {fault}: it should be the mean of prediction - y"
