"""From raw samples to places: the interval, who is ranked together, and in what order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from statistics import median
from typing import Literal, NamedTuple

from linbench.bench.analysis.pairing import outcome
from linbench.bench.sessions.record import Cell, Process

CONFIDENCE = 0.95
Sharing = Literal["alone", "same", "unsure"]


class Estimate(NamedTuple):
    seconds: float
    low: float
    high: float


class Group(NamedTuple):
    """Cells that did the same work to the same accuracy."""

    dataset: str
    rows: int
    features: int
    dtype: str
    mode: str
    solver: str  # "" in `converge` mode, where solvers compete with each other
    accuracy: str


class Place(NamedTuple):
    rank: int  # from 1
    cell: Cell
    sharing: Sharing  # how it stands to the others of its rank
    unbeaten: bool  # none is shown to be faster


def grouped[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The distribution-free 95% interval of a median; with under nine values, their range."""
    ordered, count = sorted(values), len(values)
    outside, ways, more_ways = 0, 1, count
    while (ways + more_ways) / 2**count <= (1 - CONFIDENCE) / 2:
        outside += 1
        ways += more_ways
        more_ways = more_ways * (count - outside) // (outside + 1)
    return ordered[outside], ordered[-1 - outside]


def round_times(processes: Iterable[Process]) -> list[float]:
    """Each round's median. Calls within a round are too alike to count as separate evidence."""
    return [median(calls) for process in processes for calls in process.rounds]


def estimate(processes: Sequence[Process]) -> Estimate:
    """The median of the rounds, and its interval widened to that of the processes' own medians."""
    times = round_times(processes)
    by_process = median_interval([median(round_times([one])) for one in processes if one.rounds])
    low, high = median_interval(times)
    return Estimate(median(times), min(low, *by_process), max(high, *by_process))


def is_ranked(cell: Cell) -> bool:
    return cell.status == "ok" and cell.seconds is not None and "impossible" not in cell.flags


def group_of(cell: Cell) -> Group:
    solver = cell.solver if cell.mode == "epochs" else ""
    return Group(
        cell.dataset, cell.rows, cell.features, cell.dtype, cell.mode, solver, cell.accuracy
    )


def estimate_of(cell: Cell) -> Estimate:
    """A ranked cell's stored time and interval."""
    seconds = cell.seconds or 0.0
    return Estimate(seconds, cell.seconds_low or seconds, cell.seconds_high or seconds)


def places(cells: Iterable[Cell]) -> list[Place]:
    """One group's ranked cells, fastest first. Each ranks below all that are shown to be faster,
    and never above one with a lower time."""
    ordered = sorted(filter(is_ranked, cells), key=estimate_of)
    depths: list[int] = []
    for cell in ordered:
        rivals = zip(depths, ordered, strict=False)
        ahead = (depth for depth, rival in rivals if outcome(rival, cell) == "faster")
        depths.append(1 + max(ahead, default=0))
    tiers = list(accumulate(depths, max))
    result = []
    for cell, depth, tier in zip(ordered, depths, tiers, strict=True):
        # A noisy cell may belong higher than its time puts it, which leaves both places in doubt.
        near = zip(ordered, depths, tiers, strict=True)
        others = [one for one, d, t in near if one is not cell and (d == depth or t == tier)]
        result.append(Place(tiers.index(tier) + 1, cell, _sharing(cell, others), depth == 1))
    return result


def _sharing(cell: Cell, others: list[Cell]) -> Sharing:
    if not others:
        return "alone"
    return "same" if all(outcome(cell, other) == "same" for other in others) else "unsure"


def rank(cells: Iterable[Cell]) -> dict[Group, list[Place]]:
    """The places in every group that has a ranked cell."""
    groups = grouped(filter(is_ranked, cells), group_of)
    return {group: places(members) for group, members in groups.items()}
