"""The report's tables as plain text, for the page and for Markdown alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from linbench.bench.analysis.ranking import grouped, is_ranked, rank
from linbench.bench.report.formatting import interval, listing, memory, rounded, time_or_status
from linbench.bench.report.labels import (
    MODES,
    Names,
    rank_legend,
    rank_text,
    role,
    size_of,
    written,
)
from linbench.bench.report.overlay import FASTEST, Entry, View, entries_of
from linbench.bench.sessions.record import FLAGS, OWN, Cell, Device, Session

TIMINGS_LEGEND = (
    "Each time has its 95% interval and its rank. Shared ranks: "
    f"{'; '.join(rank_legend('=?'))}. A dash is a cell that was not ranked or not measured."
)


class Value(str):
    """A table's value, with its rank and some small print."""

    rank = ""
    notes: tuple[str, ...] = ()

    def noting(self, *notes: str, rank: str = "") -> "Value":
        self.notes, self.rank = tuple(filter(None, notes)), rank
        return self


class Best(Value):
    """A value that stands out: it ranks first in its column."""


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def timings(view: View) -> Iterator[TextTable]:
    """One view's times, ranks and intervals: implementations down, sizes across."""
    titles = {"converge": "Time to fit", "epochs": "Time per epoch"}
    for mode, title in titles.items():
        entries = [entry for entry in view.entries if entry.cell.mode == mode]
        name, merged = Names(entry.cell for entry in entries), view.solver == FASTEST
        entries = view.timed(mode) if merged else entries
        if not entries:
            continue
        places = {
            id(place.cell): place
            for alike in grouped(entries, lambda entry: entry.origin).values()
            for standings in rank(entry.cell for entry in alike).values()
            for place in standings
            if len(standings) > 1
        }
        sizes = sorted({entry.size for entry in entries})
        rows = []
        for label, own in _by_name(entries, merged).items():
            texts = {}
            for entry in own:
                place = places.get(id(entry.cell))
                texts[entry.size] = (Best if place and place.rank == 1 else Value)(
                    time_or_status(entry.cell)
                ).noting(
                    interval(entry.timing) if is_ranked(entry.cell) else "",
                    name.details(entry.cell) if merged else "",
                    rank=rank_text(place) if place else "",
                )
            rows.append([label, *(texts.get(size, "–") for size in sizes)])
        work = view.title if mode == "converge" else f"{entries[0].cell.solver}, {view.dtype}"
        yield TextTable(f"{title}: {work}", ["", *map(str, sizes)], rows)


def entrants(sessions: list[Session]) -> TextTable:
    ran = (cell for session in sessions for cell in session.cells if cell.status != "skipped")
    firsts = (cells[0] for cells in grouped(ran, lambda cell: cell.backend).values())
    rows = [[cell.backend, role(cell), written(cell)] for cell in firsts]
    return TextTable("", ["entrant", "kind", "written as"], rows)


def _by_name(entries: list[Entry], merged: bool) -> dict[str, list[Entry]]:
    """A row for each solver and count, unless they are `merged`. Sessions go side by side."""
    sessions = grouped(entries, lambda entry: entry.origin)
    names = {origin: Names(entry.cell for entry in own) for origin, own in sessions.items()}
    order = list(dict.fromkeys(entry.cell.backend for entry in entries))
    together = sorted(entries, key=lambda entry: order.index(entry.cell.backend))
    if merged:
        return grouped(together, lambda entry: entry.name)
    return grouped(
        together, lambda e: " · ".join(filter(None, [names[e.origin](e.cell), e.origin]))
    )


def unranked(sessions: list[Session]) -> TextTable:
    """Every cell without a place and the reason, faults first."""
    left_out = [entry for entry in entries_of(sessions) if not is_ranked(entry.cell)]
    left_out.sort(key=lambda entry: entry.cell.status == "skipped")
    reasons = [(entry, time_or_status(entry.cell), entry.cell.reason) for entry in left_out]
    waiting = entries_of([replace(session, cells=session.pending) for session in sessions])
    reasons += [(entry, "not run", "the session is unfinished") for entry in waiting]
    return _remarks(reasons, sessions)


def flagged(sessions: list[Session]) -> TextTable:
    """Ranked cells about which there is something to know."""
    ranked = [entry for entry in entries_of(sessions) if is_ranked(entry.cell)]
    return _remarks([(e, f, FLAGS.get(f, "")) for e in ranked for f in e.cell.flags], sessions)


def _remarks(remarks: list[tuple[Entry, str, str]], sessions: list[Session]) -> TextTable:
    """Cells with the same remark share a row, which still names each of them."""
    names = Names(cell for session in sessions for cell in session.cells + session.pending)
    rows = [
        [*remark, _describe(sorted((entry.cell for entry, *_ in alike), key=size_of), names)]
        for remark, alike in grouped(remarks, lambda r: (r[0].name, *r[1:])).items()
    ]
    return TextTable("", ["implementation", "status", "why", "cells"], rows)


def _describe(cells: list[Cell], names: Names) -> str:
    """Exactly these cells in few words: those that differ in one respect share a phrase."""
    phrases: list[tuple[str, ...]] = [
        (
            "" if cell.solver == OWN else cell.solver,
            cell.dtype,
            MODES[cell.mode],
            " of ".join(names.counts(cell)),
            str(size_of(cell)),
        )
        for cell in cells
    ]
    for at in (3, 1, 4, 0, 2):
        phrases = _merged(phrases, at)
    return "; ".join(" · ".join(filter(None, phrase)) for phrase in phrases)


def _merged(phrases: list[tuple[str, ...]], at: int) -> list[tuple[str, ...]]:
    alike = grouped(phrases, lambda phrase: (phrase[:at], phrase[at + 1 :]))
    return [
        (*head, listing((phrase[at] for phrase in found), most=len(found)), *tail)
        for (head, tail), found in alike.items()
    ]


def machines(sessions: list[Session]) -> TextTable:
    facts = [_facts(session) for session in sessions]
    names = dict.fromkeys(name for known in facts for name in known)
    rows = [[name, *(known.get(name, "–") for known in facts)] for name in names]
    return TextTable("", ["session", *(session.name for session in sessions)], rows)


def _facts(session: Session) -> dict[str, str]:
    machine = session.machine
    facts = {"started": session.created, "system": machine.system, "cores": str(machine.cores)}
    facts["threads"] = listing(sorted({cell.threads for cell in session.cells}))
    for name, device in machine.devices.items():
        facts |= {f"{name} {what}".strip(): value for what, value in _limits(device).items()}
    if session.noise is not None:
        facts["spread between rounds"] = f"{session.noise:.1%}"
    facts |= {
        name: str(session.settings[name]) for name in ("l1", "l2") if session.settings.get(name)
    }
    facts["commit"] = session.commit or ""
    return {name: value for name, value in (facts | session.versions).items() if value}


def _limits(device: Device) -> dict[str, str]:
    bandwidth = device.read_bytes_per_second
    rates = (
        f"{rounded(r / 1e9)} GFLOP/s in {dtype}" for dtype, r in device.flops_per_second.items()
    )
    return {
        "": device.name,
        "memory": memory(device.memory_bytes) if device.memory_bytes else "",
        "read bandwidth": f"{memory(bandwidth)}/s" if bandwidth else "",
        "arithmetic": listing(rates),
    }
