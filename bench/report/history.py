"""A history of commits as a table and sentences."""

from collections.abc import Iterator

from linbench.bench.analysis.compare import FAILURES, UNSURE
from linbench.bench.analysis.history import History, Point
from linbench.bench.analysis.ranking import grouped
from linbench.bench.gate.repository import Commit
from linbench.bench.report.changes import ratio_text, work
from linbench.bench.report.formatting import count, digits, duration, listing
from linbench.bench.report.labels import Names
from linbench.bench.report.tables import Best, TextTable

_LONGEST_SUBJECT = 50
FIXED = "fixed"
_VERBS = {
    "slower": "slowed",
    "broke": "broke",
    "vanished": "removed",
    "faster": "sped up",
    UNSURE: "may have slowed",
}


class Labels:
    def __init__(self, history: History) -> None:
        self._cells = [series[0].cell for series in history.series.values()]
        self._names = Names(self._cells)

    def name(self, point: Point) -> str:
        return self._names(point.cell)

    def work(self, point: Point) -> str:
        return work(point.cell, self._cells)


def _subject(commit: Commit) -> str:
    text = commit.subject
    return text if len(text) <= _LONGEST_SUBJECT else f"{text[: _LONGEST_SUBJECT - 1]}…"


def result(point: Point) -> str:
    outcome = point.outcome.upper() if point.outcome in FAILURES else point.outcome
    text = f"fixed, {outcome}" if point.fixed else outcome
    return Best(text) if point.outcome in FAILURES else text


def table(history: History) -> TextTable:
    labels = Labels(history)
    rows = [
        [
            point.commit.short,
            labels.name(point),
            labels.work(point),
            duration(point.seconds) if point.seconds else "–",
            f"{ratio_text(point.ratio)} of {point.anchor.short}"
            if point.ratio and point.anchor
            else "–",
            "–" if point.cell.theta_error is None else str(int(digits(point.cell))),
            result(point),
        ]
        for point in history.points
    ]
    header = ["commit", "implementation", "cell", "time", "ratio (95% interval)", "digits"]
    return TextTable("", [*header, "result"], rows)


def summary(history: History) -> list[str]:
    """What each commit did, the change over them all, and last the outcome."""
    labels = Labels(history)
    events = [(point, verb) for point in history.points for verb in _verbs(point, history)]
    lines = []
    by_event = grouped(events, lambda event: (event[0].commit, event[1], labels.name(event[0])))
    for (commit, verb, name), own in by_event.items():
        points = [point for point, _ in own]
        suspects = _untimed_before(points[0], history) if points[0].ratio and verb != FIXED else 0
        others = f", or the {count(suspects, 'untimed commit')} before it," if suspects else ""
        subject = f"{commit.short} ({_subject(commit)}){others}"
        lines.append(f"{subject} {verb} {name}{_details(points, verb, labels)}.")
    lines += _never_timed(history, labels)
    crept = history.crept
    for last in history.latest.values():
        if last.level and last.ratio:
            how = ", though no one commit slowed it" if last in crept else ""
            lines.append(
                f"At {last.commit.short}, {labels.name(last)} takes {ratio_text(last.level)} "
                f"its first time at {labels.work(last)}{how}."
            )
    return [*lines, _conclusion(history)]


def _never_timed(history: History, labels: Labels) -> Iterator[str]:
    """No commit is to blame for these cells, and the table gives no reason."""
    for key, (*_, last) in history.series.items():
        if key not in history.latest and last.outcome != "broke":
            reason = f": {last.cell.reason}" if last.cell.reason else ""
            yield f"No commit has a time for {labels.name(last)} at {labels.work(last)}{reason}."


def _verbs(point: Point, history: History) -> Iterator[str]:
    if point.fixed:
        yield FIXED
    slight = point.outcome == "faster" and point.ratio and point.ratio.value * history.threshold > 1
    if point.outcome in _VERBS and not slight:
        yield _VERBS[point.outcome]


def _details(points: list[Point], verb: str, labels: Labels) -> str:
    ratios = [f"{ratio_text(one.ratio)} at {labels.work(one)}" for one in points if one.ratio]
    if ratios and verb != FIXED:
        return f": {listing(ratios)}"
    reason = points[0].cell.reason
    return f" at {listing(map(labels.work, points))}" + (f": {reason}" if reason else "")


def _untimed_before(point: Point, history: History) -> int:
    series = history.series[point.cell.key]
    earlier = series[: series.index(point)][::-1]
    return next((at for at, one in enumerate(earlier) if one.seconds), 0)


def _conclusion(history: History) -> str:
    slowdown = f"a slowdown of {history.threshold:g}×"
    if history.outcome == "passed":
        return f"Passed: {slowdown} is ruled out at every commit, and none broke the code."
    if history.outcome == "failed":
        blamed = [point.commit.short for point in history.points if point.outcome in FAILURES]
        return f"Failed: the code got worse {f'at {listing(blamed)}' if blamed else 'by degrees'}."
    if unsure := [point.commit.short for point in history.points if point.outcome == UNSURE]:
        return f"Could not tell: {slowdown} is not ruled out at {listing(unsure)}."
    return "Could not tell: no cell has a verified time at two commits."
