"""Telling a descent that stopped short, or ran away, and what it would need."""

import math

import numpy as np

from linbench.bench.diagnosis.case import RUNAWAY, Case
from linbench.bench.diagnosis.descent import MOST_EPOCHS, RAW, STANDARDISED, Theory, descents
from linbench.bench.diagnosis.probe import Probe, Schedule
from linbench.bench.diagnosis.steps import Steps
from linbench.bench.report.formatting import rounded

_UNEXPLAINED = 0.05
_HOPELESS = "no practical number of epochs would do; standardise the columns or solve directly"


def epochs_needed(
    steps: Steps, case: Case, schedule: Schedule, theta: np.ndarray, later: np.ndarray
) -> str:
    """For a contender that gave `theta`, and `later` with twice the epochs; empty if unknown."""
    epochs, rate = schedule["epochs"], schedule["learning_rate"]
    error, now = case.error(theta), f"after {epochs:,} epochs at a rate of {rate:g}"
    if steps.plain and not case.l1:
        theory = Theory(steps.plain, case)
        foreseen = theory.theta(theory.parts(theta) * theory.shares_left(rate, epochs))
        if case.distance(foreseen, later) > error / 2:  # it is on its way to somewhere else
            return ""
        needed = theory.epochs_from(theta, rate, case.tolerance / 2)
        if needed == MOST_EPOCHS:
            return f"{now}; {_HOPELESS}"
        text = f"{now}; it needs about {_rounded_up(epochs + needed)} epochs"
        fewest = theory.epochs_from(0 * theta, theory.good_rate, case.tolerance / 2)
        if 2 * fewest < epochs + needed:
            text += f", or {_rounded_up(fewest)} at a rate of {theory.good_rate:g}"
        return text
    if case.error(later) <= case.tolerance:
        return f"{now}; {2 * epochs:,} epochs are enough"
    if case.error(later) < 0.99 * error:
        more = math.log(error / case.tolerance) / math.log(error / case.error(later))
        return (
            f"{now}; at its present pace it needs about {_rounded_up(epochs * (1 + more))} epochs"
        )
    return ""


def shortfall(case: Case, theta: np.ndarray) -> float | None:
    """If theta lies on a descent's way from zero, how many times as long the whole way is."""
    for units in RAW, STANDARDISED:
        theory = Theory(descents()[0]._replace(units=units), case)
        live = theory.curvatures > theory.curvatures[0] * 1e-30
        # Some centre y first, which is to start from its mean.
        for level in 0.0, float(case.y.mean()):
            start = np.append(level, 0 * theta[1:])
            whole, rate = theory.parts(start), 1e-3 * theory.largest_rate
            shares = theory.parts(theta) / whole
            # Each direction that is partly done tells how long the descent has run.
            for at in np.flatnonzero(live & (shares > 0) & (shares < 1))[::-1]:
                epochs = -math.log(shares[at]) / (rate * theory.curvatures[at])
                fitted = theory.theta(whole * theory.shares_left(rate, epochs))
                if case.distance(fitted, theta) <= _UNEXPLAINED * case.error(theta):
                    needed = theory.epochs_from(start, rate, case.tolerance / 2)
                    return math.inf if needed == MOST_EPOCHS else needed / epochs
    return None


def longer(times: float) -> str:
    if times == math.inf:
        return f"its descent stops too soon, and {_HOPELESS}"
    return (
        f"its descent stops too soon, and needs about {_rounded_up(times)} times as many epochs; "
        "end its loop when the gradient is small, not after a fixed count or a small fall in cost"
    )


def about_the_rate(probe: Probe, steps: Steps, case: Case, schedule: Schedule) -> str:
    """What an iterative contender's rate must be; empty if this one is not to blame."""
    rate = schedule["learning_rate"]
    if steps.plain:
        largest = Theory(steps.plain, case).largest_rate
        found = f"the largest stable rate on this data is {largest:.3g}" if rate >= largest else ""
    else:

        def is_stable(rate: float) -> bool:
            brief = {"epochs": min(schedule["epochs"], 300), "learning_rate": rate}
            return case.error(probe(case, brief)) <= 10 * case.error(0 * case.right)

        low = next((rate / 4**k for k in range(1, 12) if is_stable(rate / 4**k)), None)
        if low is None:
            return ""
        for times in 2, 2**0.5, 2**0.25:
            low *= times if is_stable(low * times) else 1
        found = f"the largest stable rate on this data is about {low:.2g}"
    return found and f"its rate is {rate:g}, and {found}"


def about_a_hidden_rate(probe: Probe, case: Case) -> str:
    """The same for a function whose rate is hidden: it is calm on smaller values."""
    shrunk = case.X / (2.0**10 * np.abs(case.X).max())
    theta = probe(case._replace(X=shrunk), {})
    calm = np.abs(theta[0] + shrunk @ theta[1:]).max() <= 10 * np.abs(case.y).max()
    # A direct solver's slopes would have grown as the columns shrank.
    if not calm or np.ptp(shrunk @ theta[1:]) > np.ptp(case.y) / RUNAWAY**0.5:
        return ""
    largest = Theory(descents()[0], case).largest_rate
    return (
        f"its rate is too large; the largest stable rate on this data is {largest:.3g} on half the "
        f"mean squared error, and {largest / 2:.3g} on the whole; or standardise the columns"
    )


def _rounded_up(value: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    value = math.ceil(value / unit) * unit
    return rounded(value, 2) if value < 1e9 else f"{value:.1e}"
