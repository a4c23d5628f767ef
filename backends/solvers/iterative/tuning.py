"""Rates, schedules and limits that follow from the problem's curvature."""

import math
from typing import NamedTuple

import numpy as np

from linbench.backends.solvers.settings import Settings

_DEFAULT_MOMENTUM = 0.9
_FEWEST_EPOCHS, _MOST_EPOCHS = 10_000, 2_000_000
# A run is expected to shrink its error by this many powers of e.
_E_FOLDS = 25
_SOONEST_LOOK = 128


class Tuning(NamedTuple):
    rate: float
    decay: float = 0.0
    momentum: float = 0.0
    epsilon: float = 1e-8
    # A stable run of plain or coordinate descent never raises its cost.
    growth: float = 2.0


def _heavy_ball(rate: float, momentum: float) -> Tuning:
    return Tuning(rate, momentum=momentum, growth=10 / (1 - momentum) ** 2)


def fixed(settings: Settings, rate: float) -> Tuning:
    """The textbook method at the caller's rate."""
    momentum = _DEFAULT_MOMENTUM if settings.momentum is None else settings.momentum
    if settings.solver == "momentum":
        return _heavy_ball(rate, momentum)
    if settings.solver == "adam":
        return Tuning(rate, momentum=momentum, growth=1e12)
    return Tuning(rate, growth=1e4 if settings.solver == "sgd" else 2.0)


def derived(
    settings: Settings, least: float, greatest: float, batches: int, batch_spike: float
) -> Tuning:
    """`batch_spike` is the most curvature that one row can add to its batch."""
    if settings.solver == "momentum":
        if settings.momentum is not None:
            return _heavy_ball(1 / greatest, settings.momentum)
        # Polyak's optimum, for a slightly wider spectrum so that rounding cannot unsettle it.
        slow, fast = max(least, 1e-12 * greatest) ** 0.5, (1.001 * greatest) ** 0.5
        return _heavy_ball(4 / (fast + slow) ** 2, ((fast - slow) / (fast + slow)) ** 2)
    if settings.solver == "adam":
        # Near the optimum Adam becomes momentum at the rate `rate / epsilon`. With the usual
        # tiny epsilon that is unstable and it never settles; this one stays inside the limit.
        tuning = fixed(settings, 0.1)
        stable = (1 + tuning.momentum) / (1 - tuning.momentum) / greatest
        return tuning._replace(epsilon=tuning.rate / stable)
    if settings.solver == "sgd":
        # Constant until the slowest direction has shrunk e**4 times, then falling as 1 / epoch.
        rate = 1 / (greatest + batch_spike)
        return fixed(settings, rate)._replace(
            decay=0.0 if batches == 1 else rate * batches * least / 2
        )
    if settings.nonsmooth:
        return Tuning(1 / greatest)
    return Tuning(2 / (greatest + max(least, 0.01 * greatest)))


def _expected_epochs(settings: Settings, least: float, greatest: float, steps: int = 1) -> float:
    """`steps` is how many an epoch takes at a given rate."""
    condition = greatest / least if least > 0 else math.inf
    e_fold = condition**0.5 if settings.solver == "momentum" else condition
    if settings.learning_rate is not None and least > 0:
        e_fold = max(e_fold, 1 / (settings.learning_rate * least))
    return _E_FOLDS * e_fold / steps


def first_look(settings: Settings, least: float, greatest: float, batches: int) -> int | None:
    """The epoch from which to check that a run is getting anywhere.

    There is none where the caller says when to stop, or under l1 or a bound, where a run can drift
    at one pace and then end at once.
    """
    if settings.nonsmooth or (settings.epochs, settings.max_epochs) != (None, None):
        return None
    expected = _expected_epochs(settings, least, greatest, batches)
    if not expected < _MOST_EPOCHS:
        expected = 0.0
    elif settings.solver == "sgd" and settings.learning_rate is None:
        return None  # its falling rate gets there in the end, though not steadily
    if settings.solver in ("momentum", "adam"):
        # Their running means must forget the start too.
        memory = 1 / (1 - (settings.momentum or _DEFAULT_MOMENTUM))
        expected = max(expected, _E_FOLDS * memory, 1000 if settings.solver == "adam" else 0)
    # An even number, as `sgd` walks its batches in pairs of epochs.
    return 2 * max(_SOONEST_LOOK // 2, int(expected / 4))


def epoch_limit(settings: Settings, least: float, greatest: float) -> int:
    """Room enough for the conditioning, but only a short try where no run could finish."""
    if settings.max_epochs is not None:
        return settings.max_epochs
    condition = greatest / least if least > 0 else math.inf
    expected = _expected_epochs(settings, least, greatest)
    if not expected < _MOST_EPOCHS:
        return _FEWEST_EPOCHS
    if settings.solver != "sgd" and condition * np.finfo(settings.dtype).eps > settings.tolerance:
        # Rounding may stall the run short of `tol`, so it gets only what exact steps would need.
        expected *= max(0.0, -math.log(settings.tolerance)) / _E_FOLDS
        return int(expected + _FEWEST_EPOCHS)
    room = 100 if settings.solver == "sgd" else 4
    return int(min(_MOST_EPOCHS, room * (expected + _FEWEST_EPOCHS / 4)))
