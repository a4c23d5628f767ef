"""Telling that a contender's answer depends on its earlier calls."""

import numpy as np

from linbench.bench.diagnosis.case import SAMPLE_ROWS, SINGLE_TOLERANCE, Case, sample, solved
from linbench.bench.diagnosis.probe import Probe, Schedule

WARM_START = (
    "each call starts from the answer of the call before; set the weights anew inside the function"
)
KEPT_STATISTIC = (
    "its answer for one X depends on the X that it was given before, so it keeps something of the "
    "data, such as a step size or a scale; work that out anew in each call"
)
ROUNDING = 1e-14
_SMALL_STEPS: Schedule = {"epochs": 100, "learning_rate": 0.001}
_LOUD = 1e6
_CLEARLY = 30


@np.errstate(all="ignore")
def kept_state(probe: Probe, schedule: Schedule) -> str:
    """What it keeps between calls; empty if nothing shows."""
    case, mirrored = _pair(probe, SAMPLE_ROWS + 1)
    first, again, other = (probe(one, schedule) for one in (case, case, mirrored))
    if not np.isfinite([first, again, other]).all():
        return ""
    was_right = min(one.error(first) for one in (case, sample(probe.features))) < SINGLE_TOLERANCE
    if np.array_equal(again, other) and was_right:
        return "its theta stays when X changes: look for a cached or hard-coded result or factor"
    if _second_is_worse(case, first, mirrored, other):
        # With a shape that it has not seen, the mirrored data goes first.
        later, earlier = _pair(probe, SAMPLE_ROWS + 2)
        if _second_is_worse(earlier, probe(earlier, schedule), later, probe(later, schedule)):
            return (
                "it is right for the first X of each shape and wrong for the next, so it reuses "
                "something that it worked out from an earlier X"
            )
    if not np.array_equal(first, again):
        probe(case._replace(y=_LOUD * case.y), schedule)
        moved, noise = (case.distance(one, first) for one in (probe(case, schedule), again))
        if moved > _CLEARLY * max(noise, case.tolerance, case.error(first)):
            return WARM_START
    return ""


def answers(probe: Probe, after_other_data: bool) -> np.ndarray:
    """Those of two calls on one sample, perhaps after a call on other rows of its shape."""
    case = sample(probe.features, SAMPLE_ROWS + 3)
    schedule = _SMALL_STEPS | probe.contender.schedule if probe.iterative else {}
    if after_other_data:
        other = sample(probe.features, 2 * len(case.y))
        probe(solved(other.X[::2], other.y[::2]), schedule)
    found = np.array([probe(case, schedule), probe(case, schedule)])
    # Of an exact answer, only rounding could differ.
    return found if case.error(found[0]) > ROUNDING else found[:0]


def _pair(probe: Probe, rows: int) -> tuple[Case, Case]:
    """Two cases that are as hard as each other, with the same shape and the same y."""
    case = sample(probe.features, rows)
    return case, solved(case.X * [-1, 1, -1][: probe.features], case.y)


def _second_is_worse(first: Case, answer: np.ndarray, second: Case, later: np.ndarray) -> bool:
    return second.error(later) > max(_CLEARLY * first.error(answer), SINGLE_TOLERANCE)
