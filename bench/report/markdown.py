"""Reports and tables as Markdown for a pull request, in which every name stays text."""

import re
from collections.abc import Iterable
from itertools import chain, starmap

from linbench.bench.report import tables
from linbench.bench.report.formatting import one_line
from linbench.bench.report.overlay import FASTEST, key, views
from linbench.bench.report.verdict import findings, further_findings
from linbench.bench.report.winners import winners
from linbench.bench.sessions.record import Session

# A forge makes links, mentions and emoji of these even when they are escaped; not inside code.
_AUTOLINKED = re.compile(r"(\S*(?:@|://|www\.|#\d|:\w+:)\S*)", re.IGNORECASE)


def text(value: str) -> str:
    parts = _AUTOLINKED.split(one_line(value))
    parts[::2] = [re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [_code(part) for part in parts[1::2]]
    return "".join(parts)


def _code(word: str) -> str:
    fence = "`" * (word.count("`") + 1)
    # Only an escaped bar stays inside its table cell, and a backslash could undo the escape.
    return " ".join([fence, re.sub(r"\\*\|", r"\\|", word), fence])


def _value(value: str) -> str:
    shown = f"**{text(value)}**" if isinstance(value, tables.Best) else text(value)
    if not isinstance(value, tables.Value):
        return shown
    notes = [*value.notes, *([f"rank {value.rank}"] if value.rank else [])]
    return f"{shown} ({text('; '.join(notes))})" if notes else shown


def table(content: tables.TextTable, numbers: bool = False) -> str:
    def line(values: list[str]) -> str:
        return f"| {' | '.join(map(_value, values))} |"

    title = [f"**{text(content.title)}**", ""] if content.title else []
    rule = "|---|" + ("--:|" if numbers else "---|") * (len(content.header) - 1)
    return "\n".join([*title, line(content.header), rule, *map(line, content.rows)])


def bullets(sentences: list[str]) -> str:
    # A name that opens a sentence could otherwise open a list of its own.
    return "\n".join(
        "- " + re.sub(r"^(\d*)([-+.)])", r"\1\\\2", text(s).lstrip()) for s in sentences
    )


def _sections(found: dict[str, list[str]]) -> list[str]:
    return [
        block for heading, own in found.items() for block in (f"### {text(heading)}", bullets(own))
    ]


def _tables(contents: Iterable[tables.TextTable]) -> list[str]:
    return [table(content) for content in contents if content.rows]


def _folded(summary: str, blocks: list[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"] if blocks else []


def report(sessions: list[Session]) -> str:
    blocks = []
    for session in sessions:
        blocks += [f"## linbench: {text(session.name)}", *_sections(findings(session))]
        main, *others = [*winners(session)] or [[]]
        blocks += _tables(main)
        further = _sections(further_findings(session)) + _tables(chain(*others))
        blocks += _folded("More findings", further)
    if letters := key(sessions):
        blocks.append(bullets(letters))
    solvers = (view for view in views(sessions) if view.solver != FASTEST)
    timings = _tables(content for view in solvers for content in tables.timings(view))
    details = {
        "All times": timings and [text(tables.TIMINGS_LEGEND), *timings],
        "How each entrant is written": _tables([tables.entrants(sessions)]),
        "Not ranked": _tables([tables.unranked(sessions)]),
        "Remarks on ranked cells": _tables([tables.flagged(sessions)]),
        "Machine and versions": _tables([tables.machines(sessions)]),
    }
    blocks += chain.from_iterable(starmap(_folded, details.items()))
    return "\n\n".join(blocks) + "\n"
