"""Sentences on what compiling, a GPU and more threads cost, and when they repay it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from linbench.bench.analysis.pairing import outcome
from linbench.bench.analysis.ranking import estimate_of, grouped
from linbench.bench.report.contests import Contest
from linbench.bench.report.formatting import count, duration, listing, times
from linbench.bench.report.labels import Names, Size, implementation, parallelism, size_of
from linbench.bench.sessions.record import OWN, Cell

UNITS = ("thread", "worker")
_BASELINE = "numpy"
# Below this, a slow first call is a cold cache and not worth a sentence.
_NOTABLE_SECONDS = 0.1
_COMPILING_SECONDS = 0.25


def _saving(cell: Cell, rival: Cell, per_epoch: bool = False) -> float:
    """The seconds that `cell` saves on a call or an epoch; 0 unless it is clearly faster."""
    ours, theirs = (
        estimate_of(c).seconds / ((c.epochs or 1) if per_epoch else 1) for c in (cell, rival)
    )
    return max(0.0, theirs - ours) if outcome(cell, rival) == "faster" else 0.0


def _fastest(cells: Iterable[Cell]) -> dict[Size, Cell]:
    return {size: min(found, key=estimate_of) for size, found in grouped(cells, size_of).items()}


def _repaid(cost_in_savings: dict[Size, float], unit: str) -> str:
    """How many savings it takes at the smallest and at the largest size."""
    needed = {size: max(1, math.ceil(round(cost, 6))) for size, cost in cost_in_savings.items()}
    return listing(
        f"{count(float(f'{needed[size]:.2g}'), unit)} at {size}"
        for size in (min(needed), max(needed))
    )


def start_up(cells: list[Cell], later: bool = False) -> tuple[float, float]:
    """One implementation's import and compile times, in its first process or in its last.

    Only the first cell that a process runs pays in full for compiling, hence the maximum. On large
    data a first call is slow for other reasons too, so there it counts only if it stands far out.
    """
    smallest, compiling = min(map(size_of, cells)), 0.0
    for cell in cells:
        repeated = later and len(cell.processes) > 1
        first = (cell.processes[-1] if repeated else cell).first_call_seconds or 0.0
        warm = estimate_of(cell).seconds
        if size_of(cell) == smallest or first > 10 * warm + _COMPILING_SECONDS:
            compiling = max(compiling, first - warm)
    return max(cell.import_seconds or 0.0 for cell in cells), compiling


def compilation(found: list[Contest]) -> list[str]:
    """After how many calls each implementation has made up for its slower start."""
    if not found:
        return []
    main = found[0]
    # The solver that the verdict recommends for the largest data.
    fits = (cell for cell in main.cells[max(main.cells)] if cell.kind == "backend")
    solvers = {OWN, *(cell.solver for cell in sorted(fits, key=estimate_of)[:1])}
    kin = (c for contest in found if contest.dtype == main.dtype for c in contest.ranked)
    # The session's first solver pays for the part of the start that all solvers share.
    paying = solvers | {*main.solvers[:1]}
    by_name = grouped((c for c in kin if c.solver in paying and c.kind != "peer"), implementation)
    starts = {name: sum(start_up(cells)) for name, cells in by_name.items()}
    timed = grouped((c for c in main.ranked if c.solver in solvers), implementation)
    fastest = {name: _fastest(cells) for name, cells in timed.items() if name in starts}
    if len(fastest) < 2:
        return []
    plain = min(fastest, key=lambda name: (name != _BASELINE, starts[name]))
    sentences = []
    for name, cells in fastest.items():
        extra = starts[name] - starts[plain]
        shared = cells.keys() & fastest[plain].keys()
        if extra < _NOTABLE_SECONDS or not shared:
            continue
        savings = {size: _saving(cells[size], fastest[plain][size]) for size in shared}
        compiling = start_up(by_name[name])[1]
        work = "import and compile" if compiling > _COMPILING_SECONDS else "start"
        who = Names(main.ranked, brief=True)(cells[max(cells)]) if len(main.solvers) > 1 else name
        sentence = f"{who} takes {duration(extra)} longer than {plain} to {work}"
        sentence += f", and {_repays(extra, savings, main.mode)}."
        again = start_up(by_name[name], later=True)
        if compiling > 3 * again[1] + _COMPILING_SECONDS and any(savings.values()):
            extra = max(0.0, sum(again) - starts[plain])
            sentence += f" Once its code is cached on disk it takes {duration(extra)} longer"
            sentence += f", and {_repays(extra, savings, main.mode)}."
        sentences.append(sentence)
    return sentences


def _repays(extra: float, savings: dict[Size, float], mode: str) -> str:
    if calls := {size: extra / saving for size, saving in savings.items() if saving}:
        return f"repays that after {_repaid(calls, 'call')}"
    work = "a whole fit" if mode == "converge" else "an epoch"
    return f"never repays that: {work} is not clearly faster at any size"


def gpu(found: list[Contest]) -> list[str]:
    """From what size, and after how many epochs, the best GPU cell beats the best CPU cell."""
    mixed = [contest for contest in found if _duels(contest)]
    firsts = grouped(mixed, lambda contest: (contest.mode, contest.dtype)).values()
    return [f"For {_lower(contest.title)}, {_gpu_outcome(contest)}." for contest, *_ in firsts]


def _lower(title: str) -> str:
    return title[0].lower() + title[1:]


def _duels(contest: Contest) -> dict[Size, tuple[Cell, Cell]]:
    on_gpu = _fastest(cell for cell in contest.ranked if cell.device != "cpu")
    on_cpu = _fastest(cell for cell in contest.ranked if cell.device == "cpu")
    return {size: (cell, on_cpu[size]) for size, cell in on_gpu.items() if size in on_cpu}


def _gpu_outcome(contest: Contest) -> str:
    duels = _duels(contest)
    savings = {size: _saving(*pair, contest.mode == "epochs") for size, pair in duels.items()}
    wins = [size for size, saving in savings.items() if saving]
    if not wins:
        return f"the GPU is not clearly faster up to {max(duels)}, so it never repays the transfer"
    unbroken = wins == list(duels)[-len(wins) :]
    where = f"from {wins[0]} up" if unbroken else f"at {listing(wins)}"
    if contest.mode == "converge":
        return f"the GPU is faster {where}, transfer included"
    epochs = {
        size: ((ours.transfer_seconds or 0.0) - (theirs.transfer_seconds or 0.0)) / savings[size]
        for size, (ours, theirs) in duels.items()
        if size in wins
    }
    return f"the GPU is faster {where}, and repays the transfer after {_repaid(epochs, 'epoch')}"


def scaling_runs(cells: Iterable[Cell], unit: str) -> list[list[Cell]]:
    """At the largest size that has any: each implementation's cells, by threads or workers."""
    free: dict[str, Any] = {f"{unit}s": 0}
    alike = grouped(
        sorted(cells, key=lambda c: parallelism(c)[unit]), lambda c: c.key._replace(**free)
    )
    runs = [run for run in alike.values() if len(run) > 1]
    largest = max((size_of(run[0]) for run in runs), default=None)
    by_name = grouped((r for r in runs if size_of(r[0]) == largest), lambda r: implementation(r[0]))
    return [min(found, key=lambda run: estimate_of(run[-1])) for found in by_name.values()]


def scaling(found: list[Contest]) -> list[str]:
    return [s for contest in found[:1] for unit in UNITS for s in _scaling(contest, unit)]


def _scaling(contest: Contest, unit: str) -> Iterator[str]:
    runs = scaling_runs(contest.ranked, unit)
    ranges = grouped(runs, lambda run: (parallelism(run[0])[unit], parallelism(run[-1])[unit]))
    for (few, many), alike in ranges.items():
        effects = listing((_effect(run[0], run[-1]) for run in alike), most=len(alike))
        work = f"{_lower(contest.title)} at {size_of(alike[0][0])}"
        yield f"For {work}, going from {few} to {many} {unit}s leaves {effects}."


def _effect(few: Cell, many: Cell) -> str:
    name, gain = implementation(few), estimate_of(few).seconds / estimate_of(many).seconds
    if outcome(few, many) in ("same", "unsure"):
        return f"{name} unchanged"
    return f"{name} {times(max(gain, 1 / gain))} as {'fast' if gain > 1 else 'slow'}"
