"""Reports and tables as Markdown for a pull request, in which every name stays text."""

import re

from linbench.bench.report import tables
from linbench.bench.report.formatting import one_line
from linbench.bench.report.overlay import views
from linbench.bench.report.verdict import findings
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


def table(content: tables.TextTable, numbers: bool = False) -> str:
    def line(values: list[str]) -> str:
        cells = (f"**{text(v)}**" if isinstance(v, tables.Best) else text(v) for v in values)
        return f"| {' | '.join(cells)} |"

    title = [f"**{text(content.title)}**", ""] if content.title else []
    rule = "|---|" + ("--:|" if numbers else "---|") * (len(content.header) - 1)
    return "\n".join([*title, line(content.header), rule, *map(line, content.rows)])


def bullets(sentences: list[str]) -> str:
    # A name that opens a sentence could otherwise open a list of its own.
    return "\n".join(
        "- " + re.sub(r"^(\d*)([-+.)])", r"\1\\\2", text(s).lstrip()) for s in sentences
    )


def report(sessions: list[Session]) -> str:
    blocks = []
    for session in sessions:
        blocks.append(f"## linbench: {text(session.name)}")
        for heading, sentences in findings(session).items():
            blocks += [f"### {heading}", bullets(sentences)]
        blocks += map(table, tables.winners(session))
    timings = [content for view in views(sessions) for content in tables.timings(view)]
    details = {
        "All times": timings,
        "Not ranked": [tables.unranked(sessions)],
        "Remarks on ranked cells": [tables.flagged(sessions)],
        "Machine and versions": [tables.machines(sessions)],
    }
    for summary, contents in details.items():
        if filled := [table(content) for content in contents if content.rows]:
            blocks += [f"<details><summary>{summary}</summary>", *filled, "</details>"]
    return "\n\n".join(blocks) + "\n"
