"""How many digits of a theta are right, and whether that is enough."""

from typing import NamedTuple

import numpy as np

from linbench.bench.check.problem import Floats, KnownProblem, root_mean_square

MOST_DIGITS = 15.0
EXACT_DIGITS = 11.0
CERTIFIED_DIGITS = 13.0
SINGLE_DIGITS = 3.0
# A coefficient under this share of the largest, both standardised, is judged against that share.
SMALL = 1e-3
# Room for the constants that error bounds leave out.
SLACK = 10.0


class Verdict(NamedTuple):
    digits: float | None
    fault: str = ""  # what is wrong; empty if nothing is
    by_predictions: bool = False


def digits_of(error: float) -> float:
    return max(0.0, -float(np.log10(max(error, 10**-MOST_DIGITS)))) if error < 1 else 0.0


def correct_digits(problem: KnownProblem, theta: Floats) -> float:
    """Correct digits in the worst coefficient, against the certified answer if there is one."""
    return digits_of(_relative_errors(problem, theta).max())


def to_all_digits(problem: KnownProblem, theta: Floats) -> Verdict:
    """The verdict by the bar of linbench's direct solver, which conditioning does not lower."""
    if fault := _malformed(problem, theta):
        return Verdict(None, fault)
    needed = EXACT_DIGITS if problem.certified is None else CERTIFIED_DIGITS
    if problem.options.get("dtype") == "float32":
        needed = SINGLE_DIGITS
    digits = correct_digits(problem, theta)
    if digits >= needed:
        return Verdict(digits)
    return Verdict(digits, f"{_worst(problem, theta)}; {needed:g} correct digits are needed")


def to_tolerance(
    problem: KnownProblem, theta: Floats, tol: float, dtype: str = "float64"
) -> Verdict:
    """The verdict on a solver that aims for a relative error of `tol`, standardised.

    The bar drops to what a backward-stable solver can promise in `dtype`. Where many thetas
    minimise the cost, any of them will do, and the predictions are judged instead.
    """
    if fault := _malformed(problem, theta):
        return Verdict(None, fault)
    eps = float(np.finfo(dtype).eps)
    error = standardised_error(problem, theta, eps)
    allowed = allowed_error(problem, tol, dtype)
    if problem.unique:
        verdict, what = Verdict(correct_digits(problem, theta)), _worst(problem, theta)
    else:
        verdict, what = Verdict(digits_of(error), by_predictions=True), "the predictions are off"
    if error <= allowed:
        return verdict
    return verdict._replace(fault=f"{what} (relative error {error:.1e}, allowed {allowed:.1e})")


def allowed_error(problem: KnownProblem, tol: float, dtype: str) -> float:
    return SLACK * max(tol, float(np.finfo(dtype).eps) * _sensitivity(problem))


def mismatch(index: int, theta: Floats, right: Floats, intercept: bool = True) -> str:
    name = "the intercept" if intercept and not index else f"slope {index + (not intercept)}"
    return f"{name} is {theta[index]:.15g}, not {right[index]:.15g}"


def _malformed(problem: KnownProblem, theta: Floats) -> str:
    expected = problem.solution.theta.shape
    if theta.shape != expected:
        return f"theta has the shape {theta.shape}, not {expected}"
    return "" if np.isfinite(theta).all() else "theta holds NaN or infinity"


def _answer(problem: KnownProblem) -> Floats:
    return problem.solution.theta if problem.certified is None else problem.certified


def _largest(problem: KnownProblem) -> float:
    """The largest standardised slope, or the size of y if the best fit is flat."""
    slopes = problem.split(problem.solution.theta)[1]
    return float(np.abs(slopes * problem.spreads).max() or np.abs(problem.y).max() or 1.0)


@np.errstate(all="ignore")
def _relative_errors(problem: KnownProblem, theta: Floats) -> Floats:
    answer = _answer(problem)
    # A constant column has no spread; its slope matters as much as its value is large.
    scales = np.where(problem.spreads > 0, problem.spreads, np.abs(problem.means))
    scales = np.r_[[1.0] if problem.intercept else [], np.where(scales > 0, scales, 1.0)]
    sizes = np.maximum(np.abs(answer), SMALL * _largest(problem) / scales)
    if problem.certified is not None:
        # NIST's own measure has no such allowance.
        sizes = np.where(answer != 0, np.abs(answer), _largest(problem) / scales)
    return np.where(theta == answer, 0.0, np.abs(theta - answer) / sizes)


def _worst(problem: KnownProblem, theta: Floats) -> str:
    index = int(_relative_errors(problem, theta).argmax())
    return mismatch(index, theta, _answer(problem), problem.intercept)


def _size(problem: KnownProblem) -> float:
    """The length of the standardised slopes."""
    slopes = problem.split(problem.solution.theta)[1]
    return float(np.hypot.reduce(slopes * problem.spreads, initial=0.0)) or _largest(problem)


@np.errstate(all="ignore")
def standardised_error(problem: KnownProblem, theta: Floats, eps: float = 0.0) -> float:
    """The error of the standardised theta, or of the predictions, relative to the slopes."""
    intercept, slopes = problem.split(problem.solution.theta)
    intercept_error, slope_errors = problem.split(theta - problem.solution.theta)
    # The fit's height at the mean row is a sum of terms that were each rounded.
    rounding = SLACK * eps * (abs(intercept) + np.abs(problem.means * slopes).sum())
    height_error = np.maximum(abs(intercept_error + problem.means @ slope_errors) - rounding, 0.0)
    errors = slope_errors * problem.spreads
    if not problem.unique:
        errors = root_mean_square(problem.standardised @ errors)
    error = np.hypot.reduce(np.append(errors, height_error)) / _size(problem)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def _sensitivity(problem: KnownProblem) -> float:
    """Wedin's bound on how much the slopes magnify a relative change in the standardised data."""
    intercept, slopes = problem.split(problem.solution.theta)
    y = np.ravel(problem.y) - (intercept + problem.means @ slopes)
    residual = root_mean_square(y - problem.standardised @ (slopes * problem.spreads))
    return float(problem.condition * (1 + problem.condition * residual / _size(problem)))
