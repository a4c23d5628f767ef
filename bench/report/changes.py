"""A comparison of two sessions as a table and sentences."""

from collections import Counter
from statistics import geometric_mean

from linbench.bench.analysis.compare import FAILURES, UNSURE, Change, Comparison
from linbench.bench.analysis.pairing import Ratio
from linbench.bench.report.formatting import count, duration, listing
from linbench.bench.report.labels import MODES, Names, size_of
from linbench.bench.report.tables import Best, TextTable
from linbench.bench.sessions.record import Cell


def table(comparison: Comparison) -> TextTable:
    """Every cell, with the failures last, where a terminal leaves them in sight."""
    cells = [change.cell for change in comparison.changes]
    name = Names(cells)
    rows = []
    for change in sorted(comparison.changes, key=_urgency):
        cell, ratio = change.cell, change.ratio
        failed = change.outcome in FAILURES
        rows.append(
            [
                name(cell),
                work(cell, cells),
                *(map(duration, change.seconds) if change.seconds else ("–", "–")),
                ratio_text(ratio) if ratio else "–",
                Best(change.outcome.upper()) if failed else change.outcome,
            ]
        )
    header = ["implementation", "cell", "before", "after", "ratio (95% interval)", "result"]
    return TextTable("", header, rows)


def work(cell: Cell, among: list[Cell]) -> str:
    dtype = f" {cell.dtype}" if len({one.dtype for one in among}) > 1 else ""
    return f"{size_of(cell)} {MODES[cell.mode]}{dtype}"


def ratio_text(ratio: Ratio) -> str:
    return f"{ratio.value:.2f}× ({ratio.low:.2f} to {ratio.high:.2f})"


def _urgency(change: Change) -> tuple[bool, ...]:
    return change.outcome in FAILURES, change.outcome == UNSURE, change.outcome != "same"


def summary(comparison: Comparison) -> list[str]:
    """Warnings, the reasons for cells without a ratio, the totals, and last the outcome."""
    changes = comparison.changes
    name = Names(change.cell for change in changes)
    lines = comparison.warnings + list(
        dict.fromkeys(f"{name(c.cell)}, {c.outcome}: {c.detail}" for c in changes if c.detail)
    )
    outcomes = Counter(change.outcome for change in changes)
    totals = listing((f"{n} {outcome}" for outcome, n in outcomes.most_common()), len(outcomes))
    lines.append(f"Of {count(len(changes), 'cell')}: {totals}.")
    if len(ratios := [change.ratio.value for change in changes if change.ratio]) > 1:
        lines.append(f"The geometric mean of the ratios is {geometric_mean(ratios):.2f}×.")
    return [*lines, _conclusion(comparison)]


def _conclusion(comparison: Comparison) -> str:
    slowdown = f"a slowdown of {comparison.threshold:g}×"
    if comparison.outcome == "failed":
        return f"Failed: {count(len(comparison.failures), 'cell')} got worse."
    if comparison.outcome == "passed":
        return f"Passed: {slowdown} is ruled out, and no cell broke or vanished."
    unsure = [change for change in comparison.changes if change.outcome == UNSURE]
    if not unsure:
        return "Could not tell: no cell has a verified time on both sides."
    remedy = "Give a larger --budget or --threshold."
    if not comparison.took_turns:
        remedy = "Time both sides in turns, with --against or --python, or raise --threshold."
    doubt = f"Could not tell: {slowdown} is not ruled out in {count(len(unsure), 'cell')}."
    return f"{doubt} {remedy}" if any(change.ratio for change in unsure) else doubt
