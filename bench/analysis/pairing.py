"""How two cells of one session compare: their ratio, its interval, and what that shows.

Cells take turns, round by round, so a ratio within a round is free of the machine's drift. The
rounds of one process share its memory layout, though, so each pair of processes counts once.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median, median_low
from typing import Literal, NamedTuple

from linbench.bench.sessions.record import Cell, Process

Outcome = Literal["faster", "slower", "same", "unsure"]

# Times that are shown to be within this factor are the same.
SAME_WITHIN = 1.05
# Code layout and memory placement alone move a time by this much, however steady the clock.
RESOLUTION = 1.03
HEAVY_TAIL = 1.25
# A session looks again after every pass, so each look must be surer than the 95% that all give.
LOOK_CONFIDENCE = 0.99
# Most pairs get only the first few looks. The many later ones share what error is left.
_EARLY_LOOKS, _LATE_CONFIDENCE = 3, 0.995
# A few processes give a poor variance, so theirs is blended with what the rounds suggest, and
# with the least by which processes are taken to differ, in log time.
_PRIOR_WEIGHT = 6
_LEAST_SPREAD = 0.04
_UNPAIRED_SPREAD = 0.25
_LONE_ROUND_SPREAD = 0.25
_TRIMMED = 0.2
_NORMAL_MAD = 0.6745


class Ratio(NamedTuple):
    """One time over another, with its interval."""

    value: float
    low: float
    high: float

    @property
    def inverse(self) -> "Ratio":
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low)


class Evidence(NamedTuple):
    """What a pair of processes says of a log ratio."""

    centre: float
    variance: float  # what its rounds alone suggest of the centre's


def ratio(one: Cell, other: Cell, confidence: float | None = None) -> Ratio:
    """The time of `one` over that of `other`. Both must have been timed, in one session."""
    evidence = _evidence(one, other)
    usual = LOOK_CONFIDENCE if len(evidence) <= _EARLY_LOOKS else _LATE_CONFIDENCE
    return pooled(evidence, confidence or usual)


def outcome(one: Cell, other: Cell) -> Outcome:
    """What `one` is shown to be, beside `other`."""
    value, low, high = ratio(one, other)
    # Medians pass over slow calls that are few, which may yet take most of the time.
    in_all = value * tail(one) / tail(other)
    if low >= 1 / SAME_WITHIN and high <= SAME_WITHIN:
        return "same" if 1 / HEAVY_TAIL < in_all < HEAVY_TAIL else "unsure"
    # The cells' own times may come from different passes. A verdict must not contradict them.
    ours, theirs = one.seconds or 0.0, other.seconds or 0.0
    if high < 1 and value <= 1 / RESOLUTION and ours < theirs and in_all < HEAVY_TAIL:
        return "faster"
    if low > 1 and value >= RESOLUTION and ours > theirs and in_all > 1 / HEAVY_TAIL:
        return "slower"
    return "unsure"


def tail(cell: Cell) -> float:
    """Its mean call over its median one, as most of its processes show it."""
    calls = ([call for one in process.rounds for call in one] for process in cell.processes)
    return median_low([fmean(some) / median(some) for some in calls if some] or [1.0])


def pooled(evidence: Sequence[Evidence], confidence: float) -> Ratio:
    """A trimmed mean, with Tukey and McLaughlin's t interval on a moderated variance."""
    from scipy.special import stdtrit

    centres = sorted(one.centre for one in evidence)
    cut = int(_TRIMMED * len(centres))
    kept = centres[cut : len(centres) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    middle = fmean(winsorised)
    squares = sum((centre - middle) ** 2 for centre in winsorised)
    prior = _LEAST_SPREAD**2 + median(one.variance for one in evidence)
    freedom = _PRIOR_WEIGHT + len(kept) - 1
    error = math.sqrt((_PRIOR_WEIGHT * prior + squares) / freedom / len(kept))
    centre, margin = fmean(kept), float(stdtrit(freedom, (1 + confidence) / 2)) * error
    return Ratio(*(math.exp(min(centre + side * margin, 700)) for side in (0, -1, 1)))


def _evidence(one: Cell, other: Cell) -> list[Evidence]:
    ours, theirs = (
        {(process.index, process.batch): process for process in cell.processes if process.rounds}
        for cell in (one, other)
    )
    if paired := [_within_rounds(ours[turn], theirs[turn]) for turn in ours if turn in theirs]:
        return paired
    # They never took turns, so any drift of the machine is in their ratio.
    apart = map(_within_rounds, ours.values(), theirs.values())
    return [Evidence(centre, variance + _UNPAIRED_SPREAD**2) for centre, variance in apart]


def _within_rounds(one: Process, other: Process) -> Evidence:
    rounds = zip(one.rounds, other.rounds, strict=False)  # slow cells stop sooner
    logs = [math.log(median(ours) / median(theirs)) for ours, theirs in rounds]
    centre, spread = median(logs), _LONE_ROUND_SPREAD
    if len(logs) > 1:
        spread = median(abs(log - centre) for log in logs) / _NORMAL_MAD
    return Evidence(centre, math.pi / 2 * spread**2 / len(logs))
