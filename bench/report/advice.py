"""One contest's answers: which library to use, what hand-tuning gains, and where yours stands."""

import math
from collections.abc import Iterator

from linbench.bench.analysis.ranking import Place, estimate_of, grouped
from linbench.bench.report.contests import Contest, Sweep, leaders, sweeps
from linbench.bench.report.duels import account, duels, lead, shared_name, where
from linbench.bench.report.formatting import SAME, factor, listing, rounded
from linbench.bench.report.labels import Names, Size, implementation, role
from linbench.bench.sessions.record import Cell


def _names(contest: Contest) -> Names:
    return Names(contest.ranked, brief=True, tuning=True)


def choice(contest: Contest) -> Iterator[str]:
    """Which of the libraries to use at each size."""
    field = contest.libraries
    standings = {size: field.standings(size) for size in field.cells}
    every, name = list(contest.cells), _names(field)

    def result(size: Size) -> tuple[str, tuple[str, ...]]:
        first = leaders(standings[size])
        if len(first) == 1:
            return "only" if len(standings[size]) == 1 else "use", (implementation(first[0].cell),)
        rivals = {implementation(place.cell) for place in first}
        names = rivals if len(rivals) > 1 else {name(place.cell) for place in first}
        same = all(place.sharing == "same" for place in first)
        return "same" if same else "unsure", tuple(sorted(names))

    doubts = []
    for (kind, names), sizes in grouped(standings, result).items():
        at = where(sizes, every)
        who = shared_name([standings[size][0].cell for size in sizes], name)
        if kind == "use":
            first, second = (place.cell for place in standings[sizes[-1]][:2])
            there = f"at {sizes[-1]} " if len(sizes) > 1 else ""
            it = "it" if who == name(first) else name(first)
            margin = f"{factor(lead(first, second))} as fast as {name(second)}"
            yield f"Use {who} {at}: {there}{it} is {margin}."
        elif kind == "only":
            yield f"{who} has no other {role(standings[sizes[0]][0].cell)} to beat {at}."
        elif kind == "same":
            yield f"Use {listing(names, last='or')} {at}: they are {SAME}."
        else:
            doubts.append(f"{listing(names, last='or')} {at}")
    if doubts:
        yield f"Could not tell which is fastest: {'; '.join(doubts)}."


def tuning(contest: Contest) -> Iterator[str]:
    """What hand-tuned backends gain over their own library, and over the fastest ordinary one."""
    tuned, ordinary = contest.of_role("hand-tuned backend"), contest.of_role("ordinary backend")
    every, name = list(contest.cells), Names(tuned.ranked + ordinary.ranked, brief=True)
    overall = duels(tuned.fastest, ordinary.fastest)
    repeated = False
    for first, *_ in grouped(tuned.ranked, implementation).values():
        plain = first.traits.tunes
        own = duels(contest.of(first.backend, first.device), contest.of(plain, first.device))
        if not own:
            yield (
                f"{first.backend} is written as {first.traits.written}. Ordinary code may be "
                f"much slower: add {plain} to --backends to measure it."
            )
        else:
            repeated |= own == overall
            yield account(own, every, name)
    if overall and not repeated:
        yield account(overall, every, name, "Hand-tuned code", "the fastest ordinary library")


def peers(contest: Contest) -> Iterator[str]:
    ready = contest.of_role("ready-made solver")
    if found := duels(ready.fastest, contest.of_role("ordinary backend").fastest):
        sides = "The fastest ready-made solver", "the fastest ordinary library"
        yield account(found, list(contest.cells), _names(contest), *sides)


def standing(contest: Contest, contender: Cell) -> str:
    """A contender against the fastest of all the others, and its rank on the most data."""
    who, every = implementation(contender), list(contest.cells)
    ours = contest.of(contender.backend, contender.device)
    found = duels(ours, contest.without(contender).fastest)
    if not found:
        return f"{contest.title}: {who} has nothing to be ranked against."
    text = account(found, every, _names(contest), theirs="the fastest other entrant")
    places = contest.standings(largest := max(found))
    if len(places) > 2:
        place = next(place for place in places if place.cell is ours[largest])
        sharing = {"alone": "", "same": ", jointly", "unsure": ", as far as could be told"}
        text += f" At {largest} it ranks {place.rank} of {len(places)}{sharing[place.sharing]}."
    return f"{contest.title}: {text}"


def crossovers(contest: Contest) -> Iterator[str]:
    field = contest.libraries
    standings = {size: field.standings(size) for size in field.cells}
    for sweep in sweeps(standings):
        for change in _lead_changes(sweep, standings):
            yield f"With {sweep.fixed}, {change}."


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
