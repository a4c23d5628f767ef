"""Each cell through a run of commits: its time, and the commits that changed it.

A commit is compared with an anchor, the last commit at which the cell's time moved. Comparing
neighbours would miss a slow creep, and would add up every comparison's error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from linbench.bench.analysis.compare import FAILURES, UNSURE, Change, compare, outcome_of
from linbench.bench.analysis.pairing import Ratio
from linbench.bench.analysis.ranking import estimate_of, is_ranked
from linbench.bench.gate.repository import Commit
from linbench.bench.sessions.record import Cell, CellKey, Session

_UNMOVED = ("same", "same or faster")
_ONE = Ratio(1.0, 1.0, 1.0)


class Point(NamedTuple):
    commit: Commit
    cell: Cell
    outcome: str  # a comparison's, or "first", "broken" or "absent"
    fixed: bool = False  # it is right, and was not at the commit before
    anchor: Commit | None = None
    ratio: Ratio | None = None  # to the anchor
    level: Ratio | None = None  # to the first commit that was timed, through the anchors
    seconds: float | None = None  # that commit's time, times the level


@dataclass
class History:
    threshold: float
    commits: list[Commit]
    series: dict[CellKey, list[Point]] = field(default_factory=dict)

    @property
    def points(self) -> list[Point]:
        """By commit, oldest first."""
        order = {commit: at for at, commit in enumerate(self.commits)}
        every = (point for series in self.series.values() for point in series)
        return sorted(every, key=lambda point: order[point.commit])

    @property
    def crept(self) -> list[Point]:
        """The last points of cells that grew slower, though at no one commit."""
        return [
            last
            for key, last in self.latest.items()
            if last.level
            and outcome_of(last.level, self.threshold) == "slower"
            and all(point.outcome != "slower" for point in self.series[key])
        ]

    @property
    def latest(self) -> dict[CellKey, Point]:
        """Each cell's last time."""
        return {point.cell.key: point for point in self.points if point.seconds}

    @property
    def outcome(self) -> str:
        outcomes = {point.outcome for point in self.points}
        if self.crept or outcomes.intersection(FAILURES):
            return "failed"
        return UNSURE if UNSURE in outcomes or not any(p.ratio for p in self.points) else "passed"

    def anchor(self, key: CellKey) -> Point | None:
        timed = (point for point in self.series.get(key, [])[::-1] if point.seconds)
        return next(filter(self._moved, timed), None)

    def _moved(self, point: Point) -> bool:
        """Even an uncertain gain counts, or a later loss could hide behind it."""
        gained = point.ratio is not None and point.ratio.value**2 * self.threshold < 1
        return gained or point.outcome not in _UNMOVED

    def add(self, commit: Commit, sessions: Sequence[Session]) -> None:
        """The commit's session, after that of its cells' anchor if they have one."""
        *earlier, later = sessions
        changes = compare(earlier[0], later, self.threshold).changes if earlier else []
        by_key = {change.cell.key: change for change in changes}
        for cell in later.cells:
            point = self._point(commit, cell, by_key.get(cell.key))
            self.series.setdefault(cell.key, []).append(point)

    def _point(self, commit: Commit, cell: Cell, change: Change | None) -> Point:
        last = [point.cell for point in self.series.get(cell.key, [])[-1:]]
        was_broken = any(not is_ranked(one) and one.status != "skipped" for one in last)
        if cell.status == "skipped":
            if {"budget", "predicted"} & {*cell.flags}:
                return Point(commit, cell, UNSURE)
            return Point(commit, cell, "vanished" if any(map(is_ranked, last)) else "absent")
        if not is_ranked(cell):
            return Point(commit, cell, "broke" if last and not was_broken else "broken")
        anchor = self.anchor(cell.key)
        if anchor and anchor.level and anchor.seconds and change and change.ratio:
            level, seconds = _times(anchor.level, change.ratio), anchor.seconds * change.ratio.value
            found = change.outcome, was_broken, anchor.commit, change.ratio, level, seconds
            return Point(commit, cell, *found)
        # With an anchor that failed when it was timed again, the chain starts anew.
        outcome, seconds = UNSURE if anchor else "first", estimate_of(cell).seconds
        return Point(commit, cell, outcome, was_broken, level=_ONE, seconds=seconds)


def _times(one: Ratio, other: Ratio) -> Ratio:
    """The product of two ratios whose errors are independent."""
    value = one.value * other.value
    below = math.hypot(*(math.log(ratio.value / ratio.low) for ratio in (one, other)))
    above = math.hypot(*(math.log(ratio.high / ratio.value) for ratio in (one, other)))
    return Ratio(value, value / math.exp(below), value * math.exp(above))
