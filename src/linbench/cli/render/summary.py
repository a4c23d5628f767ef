"""A session on one screen: entrants by size, why some cells have no rank, and the verdict."""

import re
import textwrap
from collections.abc import Iterator

from linbench.bench.analysis.ranking import grouped, is_ranked
from linbench.bench.report import verdict
from linbench.bench.report.contests import Contest, contests, headlines
from linbench.bench.report.formatting import count, listing, time_or_status
from linbench.bench.report.labels import Size, implementation, rank_legend, rank_text, size_of
from linbench.bench.sessions.record import Cell, Session
from linbench.cli.render.columns import aligned
from linbench.cli.terminal import printable

PROSE_WIDTH = 100
_LINES = 38  # a screen of 40, less the two that say where the session and the report are
_MOST_PEERS, _MOST_FAULTS, _MOST_SKIPS = 3, 4, 3
_LINES_OF_A_REASON = 5

# What is shown only if there is room, the most useful first. Cautions, the choice of library,
# what each hand-tuned backend gains, and all that is said of a contender are always shown.
_EPOCH, _SKIPS, _DETAILS = "epoch", "skips", "details"
_OPTIONAL = (
    *(verdict.GPU, verdict.COMPILATION, verdict.AGREEMENT, _SKIPS, _DETAILS),
    *(verdict.PEERS, verdict.SCALING, _EPOCH),
)


def screen(session: Session, width: int) -> list[str]:
    found, rankings = verdict.findings(session), contests(session.cells)
    ranked = [cell for contest in rankings for cell in contest.ranked]
    tuned = {implementation(cell) for cell in ranked if cell.traits.tunes}
    first_sentences = {verdict.TUNING: len(tuned), verdict.GPU: 1}
    tables = {epoch: _table(rankings, session.cells, width, epoch) for epoch in (False, True)}

    def without(parts: set[str]) -> list[str]:
        most = first_sentences if _DETAILS in parts else {}
        said = {part: found[part][: most.get(part)] for part in found if part not in parts}
        skips = 0 if _SKIPS in parts else _MOST_SKIPS
        overview = [*tables[_EPOCH not in parts], *_reasons(session, width, skips)]
        more = ["The report and --tables say more."] * (said != found)
        return [*overview, *[""] * bool(overview), *prose(said, width), *more]

    if len(everything := without(set())) <= _LINES:
        return everything
    your_epochs = any(cell.kind == "contender" and cell.mode == "epochs" for cell in ranked)
    left_out = set(_OPTIONAL)
    for part in [_EPOCH] * your_epochs + [*_OPTIONAL]:
        if len(without(left_out - {part})) <= _LINES:
            left_out.discard(part)
    return without(left_out)


def prose(found: verdict.Findings, width: int) -> list[str]:
    width = min(width, PROSE_WIDTH)
    return [part for line in verdict.lines(found) for part in _wrapped(line, width)]


def _wrapped(line: str, width: int, most: int | None = None) -> list[str]:
    line = printable(line)
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    return textwrap.wrap(
        line, width, subsequent_indent=indent, break_on_hyphens=False, max_lines=most
    )


def _table(found: list[Contest], cells: list[Cell], width: int, epoch: bool) -> list[str]:
    """The verdict's whole fit and its epoch, at as many sizes as the width has room for."""
    shown = [alike[0] for alike in grouped(headlines(found), lambda one: one.mode).values()]
    if not (shown := shown[: 1 + epoch]):
        return []
    blocks = {contest.title: _block(contest, cells) for contest in shown}
    sizes = sorted({size for contest in shown for size in contest.cells})
    entrants = sum(map(len, blocks.values()))
    blocks = {title: _shortened(block, cells) for title, block in blocks.items()}
    for number in range(len(sizes), 0, -1):
        # Evenly spread, and always with the largest.
        steps = (at * (len(sizes) - 1) // max(1, number - 1) for at in reversed(range(number)))
        kept = [sizes[-1 - step] for step in steps]
        lines = _laid_out(blocks, kept)
        if max(map(len, lines)) <= width:
            break
    rows = [(name, row) for block in blocks.values() for name, row in block.items()]
    legend = [
        "Time, then rank",
        *rank_legend(row[s][1] for _, row in rows for s in kept if s in row),
    ]
    legend += ["* hand-tuned"] * any(name.endswith("*") for name, _ in rows)
    notes = ["; ".join(legend) + "."]
    if len(shown[0].ranked) > sum(len(shown[0].standings(size)) for size in shown[0].cells):
        notes.append("Each is at its best solver and thread count.")
    datasets = {size.dataset for size in kept}
    hidden = {
        "dataset": len({size.dataset for size in sizes} - datasets),
        "size": sum(size.dataset in datasets for size in sizes) - len(kept),
        "row": entrants - len(rows),
    }
    more = [count(number, f"more {noun}") for noun, number in hidden.items() if number]
    if more := more + ["other rankings"] * (len(found) > len(shown)):
        notes.append(f"--tables shows {listing(more)}.")
    return [*lines, *_wrapped(" ".join(notes), width)]


Block = dict[str, dict[Size, tuple[str, str]]]  # by name and size: a time or a status, and a rank


def _label(cell: Cell) -> str:
    return implementation(cell) + "*" * bool(cell.traits.tunes)


def _block(contest: Contest, cells: list[Cell]) -> Block:
    """The fastest on the largest data come first."""
    block: Block = {}
    for size in reversed(contest.cells):
        for place in contest.standings(size):
            time = time_or_status(place.cell)
            block.setdefault(_label(place.cell), {}).setdefault(size, (time, rank_text(place)))
    solvers = {cell.solver for cell in contest.ranked}
    for cell in cells:
        same_work = (cell.mode, cell.dtype) == (contest.mode, contest.dtype) and (
            cell.solver in solvers or cell.kind != "backend"
        )
        if same_work and cell.status != "skipped" and not is_ranked(cell):
            block.setdefault(_label(cell), {}).setdefault(size_of(cell), (time_or_status(cell), ""))
    return block


def _shortened(block: Block, cells: list[Cell]) -> Block:
    peers = {_label(cell) for cell in cells if cell.kind == "peer"}
    slower = [name for name in block if name in peers][_MOST_PEERS:]
    return {name: row for name, row in block.items() if name not in slower}


def _laid_out(blocks: dict[str, Block], sizes: list[Size]) -> list[str]:
    rows = [(name, row) for block in blocks.values() for name, row in block.items()]
    room = {size: max(len(row.get(size, ("", ""))[1]) for _, row in rows) for size in sizes}

    def text(size: Size, time: str = "-", rank: str = "") -> str:
        return f"{time} {rank:<{room[size]}}"

    texts = [[name, *(text(size, *row.get(size, ())) for size in sizes)] for name, row in rows]
    header, *body = aligned([["", *map(str, sizes)], *texts], right=range(1, len(sizes) + 1))
    lines, rest = [header], iter(body)
    for title, block in blocks.items():
        lines += [printable(title), *(next(rest) for _ in block)]
    return lines


def _reasons(session: Session, width: int, most_skips: int) -> Iterator[str]:
    """Why cells have no rank, with each kind of reason once. No contender's fault is left out."""
    # The verdict speaks of what the budget left out.
    unranked = [c for c in session.cells if not is_ranked(c) and "budget" not in c.flags]

    def kind(cell: Cell) -> tuple[str, str, str]:
        own = implementation(cell) if cell.kind == "contender" else ""
        # Reasons that differ only in their figures are one reason.
        return own, cell.status, re.sub(r"\d[\d.,e+-]*( ?[nµmkMG]?[sB]\b)?", "", cell.reason)

    groups = sorted(grouped(unranked, kind).values(), key=len, reverse=True)
    faults = [cells for cells in groups if cells[0].status != "skipped"]
    yours = grouped((f for f in faults if f[0].kind == "contender"), lambda f: f[0].backend)
    shown = [cells for own in yours.values() for cells in own[:2]]
    shown += [cells for cells in faults if cells[0].kind != "contender"][:_MOST_FAULTS]
    shown += [cells for cells in groups if cells[0].status == "skipped"][:most_skips]
    for cells in shown:
        first = cells[0]
        status = "not ranked" if first.status == "ok" else first.status
        number = f"{count(len(cells), 'cell')}, such as " if len(cells) > 1 else ""
        who = listing(map(implementation, cells), most=4)
        subject = f"{who} ({number}{size_of(first)}) {status}:"
        lines = _wrapped(f"{subject} {first.reason}", width)
        if len(lines) > 1:  # a reason may hold a command to copy, so it gets a line of its own
            reason = _wrapped(f"  {first.reason}", width, _LINES_OF_A_REASON)
            lines = [*_wrapped(subject, width), *reason]
        yield from lines
    if left := len(unranked) - sum(map(len, shown)):
        yield f"--tables gives the reasons for {count(left, 'more cell')}."
