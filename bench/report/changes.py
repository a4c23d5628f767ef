"""A comparison of two sessions as a table and sentences."""

from collections import Counter
from statistics import geometric_mean

from linbench.bench.analysis.compare import FAILURES, Change, Comparison
from linbench.bench.report.formatting import count, duration, listing
from linbench.bench.report.labels import MODES, Names, size_of
from linbench.bench.report.tables import Best, TextTable


def table(comparison: Comparison) -> TextTable:
    """Every cell, with the failures last, where a terminal leaves them in sight."""
    cells = [change.cell for change in comparison.changes]
    name = Names(cells)
    several_dtypes = len({cell.dtype for cell in cells}) > 1
    rows = []
    for change in sorted(comparison.changes, key=_urgency):
        cell, ratio = change.cell, change.ratio
        failed = change.outcome in FAILURES
        rows.append(
            [
                name(cell),
                f"{size_of(cell)} {MODES[cell.mode]}{f' {cell.dtype}' if several_dtypes else ''}",
                *(map(duration, change.seconds) if change.seconds else ("–", "–")),
                f"{ratio.value:.2f}× ({ratio.low:.2f} to {ratio.high:.2f})" if ratio else "–",
                Best(change.outcome.upper()) if failed else change.outcome,
            ]
        )
    header = ["implementation", "cell", "before", "after", "ratio (95% interval)", "result"]
    return TextTable("", header, rows)


def _urgency(change: Change) -> tuple[bool, bool]:
    return change.outcome in FAILURES, change.outcome != "same"


def summary(comparison: Comparison) -> list[str]:
    """The reasons for cells without a ratio, the totals, and last the outcome."""
    changes = comparison.changes
    name = Names(change.cell for change in changes)
    lines = list(
        dict.fromkeys(f"{name(c.cell)}, {c.outcome}: {c.detail}" for c in changes if c.detail)
    )
    outcomes = Counter(change.outcome for change in changes)
    totals = listing((f"{n} {outcome}" for outcome, n in outcomes.most_common()), len(outcomes))
    lines.append(f"Of {count(len(changes), 'cell')}: {totals}.")
    if ratios := [change.ratio.value for change in changes if change.ratio]:
        lines.append(f"The geometric mean of the ratios is {geometric_mean(ratios):.2f}×.")
    if outcomes["unsure"]:
        lines.append("An unsure cell looks slower but varies too much to tell: give it a --budget.")
    failures = len(comparison.failures)
    passed = "Passed: no real slowdown, and no cell broke or vanished."
    return [*lines, f"Failed: {count(failures, 'cell')} got worse." if failures else passed]
