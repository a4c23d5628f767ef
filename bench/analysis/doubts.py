"""The pairs of cells that a session cannot yet tell apart, and which of them matter most."""

import math
from itertools import combinations
from typing import NamedTuple

from linbench.bench.analysis.pairing import outcome, ratio
from linbench.bench.analysis.ranking import rank
from linbench.bench.sessions.record import Cell


class Doubt(NamedTuple):
    stake: float
    gap: float  # the widest that the evidence allows
    one: Cell
    other: Cell


def doubts(cells: list[Cell]) -> list[Doubt]:
    """The undecided pairs, first those that may be farthest apart. The lead counts double."""
    found = []
    for places in rank(cells).values():
        for ahead, behind in combinations(places, 2):
            if outcome(ahead.cell, behind.cell) == "unsure":
                _, low, high = ratio(ahead.cell, behind.cell)
                gap = max(high, 1 / low)
                stake = math.log(gap) * (2 if ahead.unbeaten else 1)
                found.append(Doubt(stake, gap, ahead.cell, behind.cell))
    return sorted(found, key=lambda doubt: -doubt.stake)
