"""What a session found, in plain sentences. Needs no chart library."""

import math
from collections.abc import Iterator

from linbench.bench.analysis.ranking import Place, estimate_of, grouped, is_ranked
from linbench.bench.report import payback
from linbench.bench.report.contests import Contest, Sweep, contests, precedence, sweeps
from linbench.bench.report.formatting import count, digits, listing, rounded, span, times
from linbench.bench.report.labels import Names, Size, implementation
from linbench.bench.sessions.record import Session, Status

CAUTION = "Take care"


def verdict(session: Session) -> list[str]:
    """Which implementation to use at which size, and what starting it costs."""
    return [
        line
        for heading, sentences in findings(session).items()
        for line in (heading, *(f"  {sentence}" for sentence in sentences))
    ]


def findings(session: Session) -> dict[str, list[str]]:
    """The verdict's sentences under their headings."""
    found = contests(session.cells)
    main = headline_contests(found)
    parts = {
        CAUTION: list(_cautions(session)),
        **{contest.title: list(_advice(contest)) for contest in main},
        "When compilation pays": payback.compilation(found),
        "When the GPU pays": payback.gpu(found),
        "More threads and workers": payback.scaling(found),
        "Agreement": _agreement(session),
    }
    return {heading: sentences for heading, sentences in parts.items() if sentences}


def headline_contests(found: list[Contest]) -> list[Contest]:
    """Whole fits in each dtype, and one kind of epoch. The rest is left to tables and charts."""
    fits = [contest for contest in found if contest.mode == "converge"]
    accurate = [contest for contest in fits if not contest.ranked[0].method.loose_tol]
    epochs = [contest for contest in found if contest.mode == "epochs"]
    contested = [one for one in epochs if len(set(map(implementation, one.ranked))) > 1]
    return (accurate or fits) + (contested if fits else contested or epochs)[:1]


def _cautions(session: Session) -> Iterator[str]:
    if not any(map(is_ranked, session.cells)):
        yield "No result was verified and timed, so nothing is ranked."
    if not session.finished:
        left = f", with {count(len(session.pending), 'cell')} to go" if session.pending else ""
        yield f"The session is unfinished{left}: `linbench run --resume` finishes it."
    if session.noisy:
        yield "The machine was too noisy to rank on: run again when it is quiet."
    troubles: dict[Status, str] = {
        "wrong": "gave a wrong answer",
        "diverged": "diverged",
        "failed": "failed",
        "timeout": "ran out of time",
        "ok": "seemed faster than the machine allows",
    }
    unranked = grouped((c for c in session.cells if not is_ranked(c)), lambda cell: cell.status)
    for status, what in troubles.items():
        if cells := unranked.get(status):
            who = listing(map(implementation, cells))
            yield f"{who} {what} in {count(len(cells), 'cell')}, left unranked."


def _agreement(session: Session) -> list[str]:
    ranked = sorted(filter(is_ranked, session.cells), key=lambda c: precedence(c.solver, c.dtype))
    kinds = grouped(ranked, lambda c: f"{c.dtype} by {c.solver}" if c.method.loose_tol else c.dtype)
    parts = [f"{count(int(min(map(digits, c))), 'digit')} in {kind}" for kind, c in kinds.items()]
    sentence = f"Every ranked theta matches its reference to at least {listing(parts)}."
    return [sentence] if ranked else []


def leaders(standings: list[Place]) -> list[Place]:
    return [place for place in standings if place.rank == 1]


def _advice(contest: Contest) -> Iterator[str]:
    name = Names(contest.ranked, brief=True)
    standings = {size: contest.standings(size) for size in contest.cells}

    def outcome(size: Size) -> tuple[tuple[str, ...], bool]:
        names = sorted(name(place.cell) for place in leaders(standings[size]))
        return tuple(names), len(standings[size]) == 1

    for (names, alone), sizes in grouped(standings, outcome).items():
        where = _where(sizes, list(standings))
        if alone:
            yield f"Only {names[0]} was ranked {where}."
        elif len(names) > 1:
            yield f"{listing(names)} tie for fastest {where}."
        else:
            yield f"Use {names[0]} {where}: {_margin([standings[s] for s in sizes], name)}."
    for sweep in sweeps(standings):
        for change in _lead_changes(sweep, standings):
            yield f"With {sweep.fixed}, {change}."


def _where(sizes: list[Size], every: list[Size]) -> str:
    others = [size for size in every if size not in sizes]
    if len(sizes) <= 2 * len(others) + 2:
        return f"at {listing(sizes, most=len(sizes))}"
    but = f" but {listing(others, most=len(others))}" if others else ""
    return f"at every size from {every[0]} to {every[-1]}{but}"


def _margin(standings: list[list[Place]], name: Names) -> str:
    pairs = [(places[0].cell, places[1].cell) for places in standings]
    leads = sorted(estimate_of(b).seconds / estimate_of(a).seconds for a, b in pairs)
    chasers = {name(second) for _, second in pairs}
    chaser = chasers.pop() if len(chasers) == 1 else "the runner-up"
    return f"it is {span([times(lead) for lead in leads])} as fast as {chaser}"


def _lead_changes(sweep: Sweep, standings: dict[Size, list[Place]]) -> Iterator[str]:
    """The lead changes hands only when none who last held it alone shares it any more."""
    holders: set[str] = set()
    held_at = sweep.sizes[0]
    for size in sweep.sizes:
        ahead = {implementation(place.cell) for place in leaders(standings[size])}
        present = {implementation(place.cell) for place in standings[size]}
        holders &= present
        if holders and not holders & ahead:
            low, high = getattr(held_at, sweep.axis), getattr(size, sweep.axis)
            share = _crossing(standings[held_at], standings[size], holders, ahead)
            near = f", near {rounded(low * (high / low) ** share, 1)}" if share else ""
            yield (
                f"the lead passes from {listing(sorted(holders))} to {listing(sorted(ahead))} "
                f"between {low:,} and {high:,} {sweep.axis}{near}"
            )
        if not holders & ahead or ahead <= holders:
            held_at = size
        holders = holders & ahead or ahead


def _crossing(before: list[Place], after: list[Place], old: set[str], new: set[str]) -> float:
    """How far between two sizes the lines cross on log-log axes; 0 if that cannot be told."""

    def best(standings: list[Place], names: set[str]) -> float:
        cells = (place.cell for place in standings if implementation(place.cell) in names)
        return min((math.log(estimate_of(cell).seconds) for cell in cells), default=math.nan)

    behind, ahead = best(before, new) - best(before, old), best(after, old) - best(after, new)
    return behind / (behind + ahead) if behind > 0 and ahead > 0 else 0.0
