"""Sentences on what compiling, a GPU and more threads cost, and when they repay it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from linbench.bench.analysis.pairing import outcome, ratio
from linbench.bench.analysis.ranking import estimate_of, grouped, is_ranked
from linbench.bench.report.contests import Contest, precedence
from linbench.bench.report.duels import Duels, duels, gap
from linbench.bench.report.formatting import count, duration, listing
from linbench.bench.report.labels import Names, Size, implementation, parallelism, size_of
from linbench.bench.sessions.record import Cell

UNITS = ("thread", "worker")
_BASELINE = "numpy"
# Below this, a slow first call is a cold cache and not worth a sentence.
_NOTABLE_SECONDS = 0.1
_COMPILING_SECONDS = 0.25


def _savings(found: Duels, per_epoch: bool = False) -> dict[Size, float]:
    """The seconds saved on a call or an epoch, where the first cell is shown to be faster."""
    return {
        size: estimate_of(rival).seconds
        * (1 - ratio(cell, rival).value)
        / ((rival.epochs or 1) if per_epoch else 1)
        for size, (cell, rival) in found.items()
        if outcome(cell, rival) == "faster"
    }


def _in_doubt(found: Duels) -> list[Size]:
    return [size for size, pair in found.items() if outcome(*pair) == "unsure"]


def _repaid(cost_in_savings: dict[Size, float], unit: str) -> str:
    """How many savings it takes at the smallest and at the largest size."""
    needed = {size: max(1, math.ceil(round(cost, 6))) for size, cost in cost_in_savings.items()}
    return listing(
        f"{count(float(f'{needed[size]:.2g}'), unit)} at {size}"
        for size in (min(needed), max(needed))
    )


class StartUp(NamedTuple):
    importing: float
    compiling: float


def start_up(used: list[Cell], session: Iterable[Cell], later: bool = False) -> StartUp:
    """What one implementation pays once for the cells `used`, in its first process or its last.

    Only the first cell that a process runs pays in full for compiling, hence the maximum, and
    hence the first solver, which pays for what all solvers share. On large data a first call is
    slow for other reasons too, so there it counts only if it stands far out.
    """
    who = implementation(used[0]), used[0].dtype
    kin = [
        cell for cell in session if is_ranked(cell) and (implementation(cell), cell.dtype) == who
    ]
    first_solver = min((cell.solver for cell in kin), key=lambda one: precedence(one, who[1]))
    solvers = {first_solver, *(cell.solver for cell in used)}
    cells = [cell for cell in kin if cell.solver in solvers]
    smallest, compiling = min(map(size_of, cells)), 0.0
    for cell in cells:
        again = cell.processes[-1].first_call_seconds if later else None
        first, warm = again or cell.first_call_seconds or 0.0, estimate_of(cell).seconds
        if size_of(cell) == smallest or first > 10 * warm + _COMPILING_SECONDS:
            compiling = max(compiling, first - warm)
    return StartUp(max(cell.import_seconds or 0.0 for cell in cells), compiling)


def compilation(main: Contest, session: list[Cell]) -> list[str]:
    """After how many calls each has made up for its slower start, the hand-tuned ones last."""
    entrants = grouped((cell for cell in main.ranked if cell.kind != "peer"), implementation)
    best = {name: main.of(one.backend, one.device) for name, (one, *_) in entrants.items()}
    starts = {name: start_up(list(cells.values()), session) for name, cells in best.items()}
    if len(best) < 2:
        return []
    plain = min(best, key=lambda name: (name != _BASELINE, sum(starts[name])))
    base = sum(starts[plain])
    sentences: list[str] = []
    for tuned in (False, True):
        never: list[str] = []
        unsure: list[str] = []
        for name, cells in best.items():
            found, start = duels(cells, best[plain]), sum(starts[name])
            if bool(entrants[name][0].traits.tunes) != tuned:
                continue
            if start - base < _NOTABLE_SECONDS or not found:
                continue
            who = f"hand-tuned {name}" if tuned else name
            if not (savings := _savings(found)):
                (unsure if _in_doubt(found) else never).append(f"{who} ({duration(start)})")
                continue
            text = f"{who} starts in {duration(start)}, {_repaid_calls(start - base, savings)}."
            again = start_up(list(cells.values()), session, later=True)
            if starts[name].compiling > 3 * again.compiling + _COMPILING_SECONDS:
                largest = {max(savings): savings[max(savings)]}
                text += f" With its code cached on disk: {duration(sum(again))}, "
                text += f"{_repaid_calls(sum(again) - base, largest)}."
            sentences.append(text)
        if unsure:
            sentences.append(f"Could not tell whether the start of {_either(unsure)} is repaid.")
        if never:
            sentences.append(f"The start of {_either(never)} is never repaid at these sizes.")
    return [f"Against {plain}, which starts in {duration(base)}:", *sentences] if sentences else []


def _either(names: list[str]) -> str:
    return listing(names, most=len(names), last="or")


def _repaid_calls(extra: float, savings: dict[Size, float]) -> str:
    calls = {size: extra / saving for size, saving in savings.items()}
    return f"repaid after {_repaid(calls, 'call')}"


def gpu(found: list[Contest]) -> list[str]:
    """From what size, and after how many epochs, the best GPU cell beats the best CPU cell."""
    mixed = [contest for contest in found if _across_devices(contest)]
    firsts = grouped(mixed, lambda contest: (contest.mode, contest.dtype)).values()
    return [f"For {contest.work}, {_gpu_outcome(contest)}." for contest, *_ in firsts]


def _across_devices(contest: Contest) -> Duels:
    on_gpu = contest.only(lambda cell: cell.device != "cpu")
    return duels(on_gpu.fastest, contest.only(lambda cell: cell.device == "cpu").fastest)


def _gpu_outcome(contest: Contest) -> str:
    found = _across_devices(contest)
    savings, doubts = _savings(found, contest.mode == "epochs"), _in_doubt(found)
    caveat = f"could not tell the GPU from the CPU at {listing(doubts)}"
    if not (wins := list(savings)):
        never = f"the GPU is no faster up to {max(found)}, so it never repays the transfer"
        return caveat if doubts else never
    unbroken = wins == list(found)[-len(wins) :]
    where = f"from {wins[0]} up" if unbroken else f"at {listing(wins)}"
    ours, theirs = found[wins[-1]]
    name = Names((ours, theirs), tuning=True)
    epochs = {
        size: ((gpu.transfer_seconds or 0.0) - (cpu.transfer_seconds or 0.0)) / savings[size]
        for size, (gpu, cpu) in found.items()
        if size in wins
    }
    transfer = "transfer included"
    if contest.mode == "epochs":
        transfer = f"and repays the transfer after {_repaid(epochs, 'epoch')}"
    return (
        f"the GPU is faster {where}, {transfer}. At {wins[-1]}, {name(ours)} is "
        f"{gap(ours, theirs)} as fast as {name(theirs)}" + (f"; {caveat}" if doubts else "")
    )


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


def scaling(contest: Contest) -> list[str]:
    return [sentence for unit in UNITS for sentence in _scaling(contest, unit)]


def _scaling(contest: Contest, unit: str) -> Iterator[str]:
    runs = scaling_runs(contest.ranked, unit)
    ranges = grouped(runs, lambda run: (parallelism(run[0])[unit], parallelism(run[-1])[unit]))
    for (few, many), alike in ranges.items():
        unsure = [run for run in alike if outcome(run[-1], run[0]) == "unsure"]
        change = f"going from {few} to {many} {unit}s at {size_of(alike[0][0])}"
        effects = [_effect(run[0], run[-1]) for run in alike if run not in unsure]
        doubted = _either([implementation(run[0]) for run in unsure])
        if effects:
            text = f"{change[0].upper()}{change[1:]} leaves {listing(effects, len(effects))}."
            yield text + (f" Could not tell for {doubted}." if unsure else "")
        else:
            yield f"Could not tell what {change} does to {doubted}."


def _effect(few: Cell, many: Cell) -> str:
    result = outcome(many, few)
    words = "the same" if result == "same" else f"{gap(many, few)} {result}"
    return f"{implementation(few)} {words}"
