"""Choosing the rate and the epochs that an iterative contender has no values of its own for."""

from time import perf_counter
from timeit import repeat
from typing import NamedTuple

import numpy as np

from linbench.bench.diagnosis.case import RUNAWAY, Case, solved
from linbench.bench.diagnosis.descent import MOST_EPOCHS, Theory, descents
from linbench.bench.diagnosis.probe import Probe, Schedule
from linbench.bench.diagnosis.steps import Steps

_FEWEST_EPOCHS = 8
# As for the backends, whose `tol` is a tenth of the tolerance.
_AIM = 0.1
_PATIENCE = 3
_LOWER_RATES = 2
_TRIAL_RATES, _TRIAL_EPOCHS, _TRIAL_ROWS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.001), 256, 1000
_NOTICEABLE_SECONDS = 0.05
# Values read in a call. Going by seconds would give two sessions different epochs to compare.
_CHEAP_WORK = 1e9


class Choice(NamedTuple):
    schedule: Schedule
    cut_short: str = ""  # if time ran out first: what reaching the tolerance would take
    warming_seconds: float = 0.0  # what the first call took beyond the second


class Run(NamedTuple):
    seconds: float
    epochs: int
    error: float


def run(probe: Probe, case: Case, rate: float, epochs: int) -> Run:
    began = perf_counter()
    theta = probe(case, {"epochs": epochs, "learning_rate": rate})
    return Run(perf_counter() - began, epochs, case.error(theta))


def warm_up(probe: Probe, case: Case) -> float:
    """Have it import and compile what it needs, and return the seconds that this took."""
    first, second = repeat(lambda: probe.stand_still(case), repeat=2, number=1)
    return max(0.0, first - second)


@np.errstate(all="ignore")
def choose(probe: Probe, steps: Steps, case: Case, own: Schedule, seconds: float) -> Choice:
    """`own`, with what it lacks to reach the tolerance in a call of at most `seconds`."""
    warming = warm_up(probe, case)
    rate = own["learning_rate"] if "learning_rate" in own else good_rate(probe, steps, case)
    if "epochs" in own:
        return Choice({"epochs": own["epochs"], "learning_rate": rate}, "", warming)
    # A rate that served in a trial may not for other epochs, if the contender varies it.
    for _ in range(0 if "learning_rate" in own or steps.flaw else _LOWER_RATES):
        choice, error = _search(probe, steps, case, rate, seconds)
        if error < RUNAWAY:
            return choice._replace(warming_seconds=warming)
        rate = float(f"{rate / 3:.2g}")
    return _search(probe, steps, case, rate, seconds)[0]._replace(warming_seconds=warming)


def _search(
    probe: Probe, steps: Steps, case: Case, rate: float, seconds: float
) -> tuple[Choice, float]:
    """The epochs for this rate, and the error of the longest run."""
    aim, foreseen = _AIM * case.tolerance, 0
    if steps.plain and not case.l1 and isinstance(rate, float | int):
        foreseen = Theory(steps.plain, case).epochs_from(np.zeros_like(case.right), rate, aim)
    runs = [run(probe, case, rate, max(_FEWEST_EPOCHS, probe.fewest_epochs))]

    def chosen(epochs: int, cut_short: str = "") -> tuple[Choice, float]:
        return Choice({"epochs": epochs, "learning_rate": rate}, cut_short), runs[-1].error

    while aim < runs[-1].error < max(RUNAWAY, 2 * runs[0].error):
        last = runs[-1]
        if last.epochs >= foreseen and _stalled(runs):
            best = min(one.error for one in runs)
            enough = (one for one in runs if one.error <= min(1.5 * best, case.tolerance))
            return chosen(next(enough, last).epochs)
        epochs = 2 * last.epochs
        if foreseen:
            epochs = min(epochs, foreseen) if last.epochs < foreseen else last.epochs * 5 // 4
        # Only once the epochs outweigh a call's overhead do they tell what more would take.
        telling = last.seconds > max(4 * runs[0].seconds, _NOTICEABLE_SECONDS)
        outlook = max(foreseen, epochs) if telling else epochs
        if outlook * last.seconds / last.epochs > seconds:
            if last.error <= case.tolerance:
                break
            needs = f"about {foreseen:,}" if epochs <= foreseen else f"over {last.epochs:,}"
            needs = "no practical number of" if foreseen == MOST_EPOCHS else needs
            return chosen(last.epochs, f"{needs} epochs would do, at a rate of {rate}")
        runs.append(run(probe, case, rate, epochs))
    low, high = max(runs[-1].epochs // 2, probe.fewest_epochs), runs[-1].epochs
    if not foreseen and runs[-1].error <= aim and high * case.X.size < _CHEAP_WORK:
        for _ in range(3):
            middle = (low + high) // 2
            reached = run(probe, case, rate, middle).error <= aim
            low, high = (low, middle) if reached else (middle, high)
    return chosen(high)


def good_rate(probe: Probe, steps: Steps, case: Case) -> float:
    if steps.descent and steps.descent.method != "adam" and not steps.flaw:
        return Theory(steps.descent, case).good_rate
    if len(case.y) > _TRIAL_ROWS:
        case = solved(case.X[:_TRIAL_ROWS], case.y[:_TRIAL_ROWS], case.l1, case.l2)
    stable = stable_rate(case)
    rates = stable, stable / len(case.y), *_TRIAL_RATES
    return min(rates, key=lambda rate: run(probe, case, rate, _TRIAL_EPOCHS).error)


def stable_rate(case: Case) -> float:
    """One that suits descent on the mean squared error, whole or half, of the raw columns."""
    return Theory(descents()[0], case).good_rate / 2


def _stalled(runs: list[Run]) -> bool:
    errors = [one.error for one in runs]
    return len(runs) > _PATIENCE and min(errors[-_PATIENCE:]) > 0.99 * min(errors[:-_PATIENCE])
