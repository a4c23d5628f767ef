"""One implementation against a rival at each size, in words that keep the outcomes apart."""

from collections.abc import Callable

from linbench.bench.analysis.pairing import Ratio, outcome, ratio
from linbench.bench.analysis.ranking import grouped
from linbench.bench.report.formatting import factor, listing
from linbench.bench.report.labels import Size, implementation
from linbench.bench.sessions.record import Cell

Duels = dict[Size, tuple[Cell, Cell]]  # the smallest size first
Naming = Callable[[Cell], str]


def duels(ours: dict[Size, Cell], theirs: dict[Size, Cell]) -> Duels:
    return {size: (ours[size], theirs[size]) for size in sorted(ours.keys() & theirs.keys())}


def lead(ahead: Cell, behind: Cell) -> Ratio:
    """How many times as fast as `behind` the cell `ahead` is."""
    return ratio(behind, ahead)


def gap(one: Cell, other: Cell) -> str:
    """The lead of whichever is ahead."""
    return factor(max(lead(one, other), lead(other, one)))


def where(sizes: list[Size], every: list[Size]) -> str:
    """Some of the measured sizes, in the fewest words."""
    others = [size for size in every if size not in sizes]
    # Kinds of data of one shape have no order, so they make no range.
    ordered = len({(size.rows, size.features) for size in every}) == len(every)
    if ordered and len(sizes) > 2 and len(others) > 1:
        if sizes == every[: len(sizes)]:
            return f"up to {sizes[-1]}"
        if sizes == every[-len(sizes) :]:
            return f"from {sizes[0]} up"
    if len(sizes) <= len(others) + 1:
        return f"at {listing(sizes, most=len(sizes))}"
    return "at every size" + (f" but {listing(others, most=len(others))}" if others else "")


def shared_name(cells: list[Cell], name: Naming) -> str:
    """The most exact name that fits all of these cells, if any does."""
    for naming in (name, implementation):
        if len(names := set(map(naming, cells))) == 1:
            return names.pop()
    return ""


def account(found: Duels, every: list[Size], name: Naming, ours: str = "", theirs: str = "") -> str:
    """Where the first of each pair is faster, slower, the same, or could not be told apart.

    `ours` and `theirs` describe a side that is not the same implementation at every size.
    """
    sides = [shared_name(list(cells), name) for cells in zip(*found.values(), strict=True)]
    who, rival = sides[0] or ours, sides[1] or theirs
    outcomes: dict[str, list[Size]] = grouped(found, lambda size: outcome(*found[size]))

    def margin(size: Size) -> str:
        pair = zip(("with", "against"), found[size], sides, strict=True)
        varying = (f"{word} {name(cell)}" for word, cell, side in pair if not side)
        return " ".join([gap(*found[size]), f"at {size}", *varying])

    sentences: list[str] = []
    for result, relation in {"faster": "than", "slower": "than", "same": "as"}.items():
        if not (sizes := outcomes.get(result)):
            continue
        verb = "the same" if result == "same" else result
        text = f"It is {verb}" if sentences else f"{who} is {verb} {relation} {rival}"
        if result == "same":
            text += f" {where(sizes, every)}"
        else:
            ends = [sizes[0], sizes[-1]] if len(outcomes) == 1 and all(sides) else sizes[-1:]
            text += "" if set(sizes) == set(ends) else f" {where(sizes, every)},"
            text += f" by {listing(map(margin, ends))}"
        sentences.append(f"{text}.")
    if unsure := outcomes.get("unsure"):
        pair = "" if sentences else f"{who} from {rival} "
        sentences.append(f"Could not tell {pair}{where(unsure, every)}.")
    return " ".join(sentences)
