"""Two sessions, cell by cell: what got slower, broke or vanished. See docs/comparing.md."""

import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from linbench.bench.analysis import pairing
from linbench.bench.analysis.pairing import LOOK_CONFIDENCE, Ratio
from linbench.bench.analysis.ranking import CONFIDENCE, estimate_of, is_ranked
from linbench.bench.sessions.record import Cell, CellKey, Session
from linbench.errors import InputError

THRESHOLD = 1.1
TURNS = "turns"  # a fingerprint that two sessions share if they were timed in turns
# Processes that run the same code are taken to differ by at least this much (in log time),
# and that belief counts as this many observations beside a cell's own.
LEAST_SPREAD = 0.04
PRIOR_WEIGHT = 12
FAILURES = ("slower", "broke", "vanished")
UNSURE = "unsure"
EXIT_STATUSES = {"passed": 0, "failed": 1, UNSURE: 3}
# An interval wider than this may settle the outcome, but says little of the change's size.
_WIDEST_SETTLED = 1.5
_LIMITS = ("timeout", "python_limit")


class Change(NamedTuple):
    cell: Cell  # from the later session, unless it vanished
    outcome: str
    detail: str = ""
    ratio: Ratio | None = None  # after over before
    seconds: tuple[float, float] | None = None  # before and after


class Comparison(NamedTuple):
    changes: list[Change]
    warnings: list[str]
    threshold: float
    took_turns: bool

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.outcome in FAILURES]

    @property
    def outcome(self) -> str:
        """It has passed only if it timed something, and ruled out the threshold everywhere."""
        if self.failures:
            return "failed"
        in_doubt = any(change.outcome == UNSURE for change in self.changes)
        return UNSURE if in_doubt or not any(one.ratio for one in self.changes) else "passed"


class _Level(NamedTuple):
    """One cell's undisturbed log time in one session, and the evidence of its spread."""

    mean: float
    processes: int  # those below the ceiling, as Yuen's test for trimmed means counts them
    squares: float  # about the mean, between processes
    unsettled: float  # the typical gap between a process's two fastest rounds


def require_threshold(threshold: float) -> None:
    if not isinstance(threshold, int | float) or not 1 <= threshold < math.inf:
        raise InputError(f"--threshold is a ratio of at least 1, such as 1.2, not {threshold!r}")


def compare(before: Session, after: Session, threshold: float = THRESHOLD) -> Comparison:
    """Every cell's change. A slowdown must be both certain and at least `threshold` times."""
    require_threshold(threshold)
    turns = TURNS in before.fingerprints and before.fingerprints[TURNS] == after.fingerprints.get(
        TURNS
    )
    if not turns and not any(map(is_ranked, before.cells)):
        raise InputError(f"{before.name} has no verified time to compare with")
    old, new = _matched(before, after)
    timed = [key for key in old if key in new and is_ranked(old[key]) and is_ranked(new[key])]
    pairs = [(old[key], new[key]) for key in timed]
    measured = zip(pairs, (_in_turns if turns else _apart)(pairs), strict=True)
    changes = [
        Change(cell, outcome_of(ratio, threshold), "", ratio, (seconds, seconds * ratio.value))
        for (_, cell), (seconds, ratio) in measured
    ]
    same_limits = all(before.settings.get(name) == after.settings.get(name) for name in _LIMITS)
    untimed = (key for key in old | new if key not in timed)
    others = (_status_change(old.get(key), new.get(key), same_limits, turns) for key in untimed)
    changes += filter(None, others)
    return Comparison(changes, _warnings(before, after, turns), threshold, turns)


def is_settled(change: Change, threshold: float) -> bool:
    """Whether more timing is unlikely to turn a pass into a failure, or the other way round."""
    if change.ratio is None:
        return True
    if change.ratio.high > _WIDEST_SETTLED * change.ratio.low:
        return False
    clearly_slower = change.outcome == "slower" and change.ratio.low > math.sqrt(threshold)
    return clearly_slower or change.ratio.high < threshold


def _matched(*sessions: Session) -> list[dict[CellKey, Cell]]:
    """Each session's cells, under keys that agree between sessions.

    The default counts of threads and workers follow the machine, so they are part of a key only
    where a session measured several.
    """

    def loose(cell: Cell) -> CellKey:
        return cell.key._replace(threads=0, workers=None)

    uses = (Counter(map(loose, session.cells + session.pending)) for session in sessions)
    scaled = {key for counter in uses for key, number in counter.items() if number > 1}
    return [
        {c.key if loose(c) in scaled else loose(c): c for c in s.cells + s.pending}
        for s in sessions
    ]


def _level(cell: Cell) -> _Level:
    rounds = [sorted(math.log(min(r)) for r in p.rounds) for p in cell.processes if p.rounds]
    if not rounds:
        raise InputError(f"a cell of {cell.backend} has a time but no samples: it is damaged")
    # Other work on a machine only ever adds time, so a process counts by its fastest call, and
    # all processes count as no slower than the fastest quarter, or the fastest two.
    best = sorted(times[0] for times in rounds)
    kept = max(min(len(best), 2), len(best) // 4)
    best = [min(time, best[kept - 1]) for time in best]
    mean = fmean(best)
    gap = median([times[1] - times[0] for times in rounds if len(times) > 1] or [LEAST_SPREAD])
    return _Level(mean, kept, sum((time - mean) ** 2 for time in best), gap)


def _spread(pair: Sequence[_Level]) -> tuple[float, int]:
    """The sum of squares between processes, and its degrees of freedom."""
    return sum(level.squares for level in pair), sum(level.processes - 1 for level in pair)


def _typical_variance(spreads: Iterable[tuple[float, int]]) -> float:
    """The median cell's variance, unbiased by the median of its chi-squared distribution."""
    from scipy.special import chdtri

    variances = [squares / chdtri(freedom, 0.5) for squares, freedom in spreads if freedom]
    return max(LEAST_SPREAD**2, median(variances or [0.0]))


def _in_turns(pairs: list[tuple[Cell, Cell]]) -> Iterator[tuple[float, Ratio]]:
    """Each cell's time before, and its ratio, from processes that were timed side by side."""
    for old, new in pairs:
        # Any one cell can fail a comparison, but all must pass it: only lower ends are corrected.
        low = pairing.ratio(new, old, 1 - (1 - LOOK_CONFIDENCE) / len(pairs)).low
        yield estimate_of(old).seconds, pairing.ratio(new, old, LOOK_CONFIDENCE)._replace(low=low)


def _apart(pairs: list[tuple[Cell, Cell]]) -> Iterator[tuple[float, Ratio]]:
    """The same, from sessions that ran at different times."""
    levels = [(_level(old), _level(new)) for old, new in pairs]
    typical = _typical_variance(map(_spread, levels))
    for (old, new), (first, second) in zip(pairs, levels, strict=True):
        # Fixed work is compared epoch for epoch, should the two sessions have chosen other counts.
        work = new.epochs / old.epochs if new.mode == "epochs" and new.epochs and old.epochs else 1
        seconds = math.exp(first.mean) * work
        value = math.exp(second.mean) / seconds
        margin = _margin(first, second, typical, len(pairs))
        yield seconds, Ratio(value, value / margin, value * margin)


def _margin(first: _Level, second: _Level, typical: float, cells: int) -> float:
    """The factor either side of a ratio: a moderated t interval with Bonferroni's correction."""
    from scipy.special import stdtrit

    squares, freedom = _spread([first, second])
    prior = max(typical, fmean([first.unsettled**2, second.unsettled**2]))
    variance = (PRIOR_WEIGHT * prior + squares) / (PRIOR_WEIGHT + freedom)
    error = math.sqrt(variance * (1 / first.processes + 1 / second.processes))
    quantile = stdtrit(PRIOR_WEIGHT + freedom, 1 - (1 - CONFIDENCE) / (2 * cells))
    return math.exp(quantile * error)


def outcome_of(ratio: Ratio, threshold: float) -> str:
    if ratio.low > 1 and ratio.value >= threshold:
        return "slower"
    if ratio.high >= threshold:
        return UNSURE
    if ratio.low > 1:
        return "slightly slower"
    if ratio.high < 1:
        return "faster"
    return "same" if ratio.low > 1 / threshold else "same or faster"


def _ran_out_of_time(cell: Cell | None) -> bool:
    return bool(cell and cell.status == "skipped" and (not cell.reason or "budget" in cell.flags))


def _status_change(
    old: Cell | None, new: Cell | None, same_limits: bool, turns: bool
) -> Change | None:
    """What became of a cell that lacks a time in one session or both."""
    if old and new:
        if _ran_out_of_time(new) or (_ran_out_of_time(old) and is_ranked(new)):
            return Change(new, UNSURE, "a session ended before it was timed")
        # The checkout or the environment may be at fault, and a slowdown would go unseen.
        if turns and old.status == "failed" and is_ranked(new):
            return Change(new, UNSURE, f"before, it failed: {old.reason}")
    if new is None or new.status == "skipped":
        if old is None or old.status == "skipped":
            return None
        # A cell near a time limit is skipped in some runs and not in others. The prediction rests
        # on smaller cells, which fail in their own right if they slowed.
        if new and same_limits and "predicted" in new.flags:
            # But timed in turns, or for a contender's own epochs, the skip may be the slowdown.
            suspect = turns or new.kind == "contender"
            return Change(old, UNSURE if suspect else "not rerun", new.reason)
        return Change(old, "vanished", f"skipped: {new.reason}" if new else "not measured")
    is_new = old is None or old.status == "skipped"
    if is_ranked(new):
        return Change(new, "new" if is_new else "fixed", old.reason if old and turns else "")
    detail = f"{new.status}: {new.reason}" if new.status != "ok" else "impossibly fast"
    if new.kind == "peer":
        return Change(new, "peer's fault", detail)
    if old is None or is_new or is_ranked(old) or (new.status == "wrong" != old.status):
        return Change(new, "broke", detail)
    return Change(new, "still broken", detail)


def _warnings(before: Session, after: Session, turns: bool) -> list[str]:
    old, new = _circumstances(before), _circumstances(after)
    warnings = [
        f"The {what} differ: {old[what]} before, {new[what]} after."
        for what in old
        if what in new and old[what] != new[what]
    ]
    if old["machines"] != new["machines"]:
        warnings.insert(1, "Ratios between machines measure the hardware as well as the code.")
    for name, session in () if turns else (("earlier", before), ("later", after)):
        if session.noisy:
            warnings.append(f"The machine was noisy during the {name} session.")
        if not session.finished:
            warnings.append(f"The {name} session is unfinished: `linbench run --resume` ends it.")
    return warnings


def _circumstances(session: Session) -> dict[str, str]:
    machine = session.machine
    devices = " + ".join(device.name for device in machine.devices.values())
    imported = (contender.versions for contender in session.contenders.values())
    versions = ChainMap(session.versions, *imported)
    return {
        "machines": f"{devices} ({machine.cores} cores, {machine.system})",
        "thread counts": ", ".join(map(str, sorted({cell.threads for cell in session.cells}))),
        **{f"versions of {name}": version for name, version in versions.items()},
        **{f"{name} penalties": str(session.settings.get(name, 0.0)) for name in ("l1", "l2")},
        **{
            f"hashes of {k}": v[:8] for k, v in session.fingerprints.items() if k.startswith("data")
        },
    }
