"""Who is fastest at each size, and by how much."""

from collections.abc import Iterator

from linbench.bench.analysis.pairing import outcome
from linbench.bench.analysis.ranking import Place, grouped
from linbench.bench.report.contests import Contest, contests, headlines, leaders
from linbench.bench.report.duels import duels, gap, lead
from linbench.bench.report.formatting import factor, listing, time_or_status
from linbench.bench.report.labels import Names, Size, implementation
from linbench.bench.report.tables import Best, TextTable, Value
from linbench.bench.sessions.record import Cell, Session

_WORDS = {"same": "the same", "unsure": "could not tell"}


def winners(session: Session) -> Iterator[list[TextTable]]:
    """The tables of each contest that the verdict speaks of."""
    for contest in headlines(contests(session.cells)):
        tables = (_libraries(contest), _contenders(contest))
        yield [table for table in tables if table.rows]


def _beside(one: Cell, other: Cell, note: str) -> Value:
    result = outcome(one, other)
    if result in _WORDS:
        return Value(_WORDS[result]).noting(factor(lead(one, other)), note)
    return Value(f"{gap(one, other)} {result}").noting(note)


def _first(standings: list[Place], name: Names) -> list[str]:
    """The leaders, and how the fastest of them stands to the next."""
    first = leaders(standings)
    word = "and" if all(place.sharing == "same" for place in first) else "or"
    cells = [place.cell for place in standings]
    names = Best(listing((name(place.cell) for place in first), last=word)).noting(
        time_or_status(cells[0])
    )
    if len(cells) == 1:
        return [names, "–"]
    # Of several leaders, the one in doubt is the one to show.
    doubted = (place.cell for place in first[1:] if outcome(cells[0], place.cell) == "unsure")
    second = next(doubted, cells[1])
    return [names, _beside(cells[0], second, f"{name(second)}, {time_or_status(second)}")]


def _libraries(contest: Contest) -> TextTable:
    field = contest.libraries
    name = Names((cell for cell in contest.ranked if cell.kind != "contender"), brief=True)
    header = ["size", "fastest library", "against the next"]
    rows: dict[Size, list[str]] = {
        size: [str(size), *_first(field.standings(size), name)] for size in field.cells
    }
    if contest.of_role("ordinary backend").cells:
        header[1] = "fastest ordinary library"
        for title, others in {
            "hand-tuned, against that": contest.of_role("hand-tuned backend"),
            "ready-made, against that": contest.of_role("ready-made solver"),
        }.items():
            if found := duels(others.fastest, field.fastest):
                header.append(title)
                texts = {
                    size: _beside(one, other, f"{name(one)}, {time_or_status(one)}")
                    for size, (one, other) in found.items()
                }
                for size, row in rows.items():
                    row.append(texts.get(size, "–"))
    return TextTable(contest.title, header, list(rows.values()))


def _contenders(contest: Contest) -> TextTable:
    rows, name = [], Names(contest.ranked, brief=True, tuning=True)
    for cell, *_ in grouped(contest.of_role("contender").ranked, implementation).values():
        others = contest.without(cell).fastest
        for size, own in contest.of(cell.backend, cell.device).items():
            rival = others.get(size)
            result = (
                _beside(own, rival, f"{name(rival)}, {time_or_status(rival)}") if rival else "–"
            )
            rows.append([str(size), Value(name(own)).noting(time_or_status(own)), result])
    header = ["size", "function", "against the fastest other entrant"]
    return TextTable(f"Yours: {contest.work}", header, rows)
