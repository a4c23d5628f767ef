"""Finds the rows at the foot of a table that are not observations: totals and footnotes."""

import re
from collections.abc import Callable

import numpy as np

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import is_numeric, matches, to_floats, to_text
from linbench.model.tables.spelling import is_number
from linbench.model.tables.table import Table

_MOST_ROWS = 8
_TOTAL = r"(?:grand |overall )?(?:totals?|totale|totaal|sum|summe|suma|gesamt)"
_MEAN = r"mean|average|avg"
_STATISTICS: dict[str, Callable[[np.ndarray], float]] = {_TOTAL: np.sum, _MEAN: np.mean}
# These count only beside a total or a mean: alone, Max is as likely a person.
_OTHERS = r"median|min|max|std|count"


def _is_labelled(cells: list[str], label: str) -> bool:
    return any(re.fullmatch(rf"(?i)(?:{label})(?: \(.*\))? ?:?", cell) for cell in cells[:3])


def count_observations(table: Table) -> int:
    """How many rows come before the footer."""
    _refuse_subtotals(table)
    if not table.ends_file:
        return table.rows
    rows, labelled = table.rows, {}
    while rows > max(table.rows - _MOST_ROWS, table.starts_file):
        cells = [table.cell(position, rows - 1) for position in range(len(table.names))]
        filled = [cell for cell in cells if cell not in ("", "nan")]
        if _is_labelled(filled, f"{_TOTAL}|{_MEAN}|{_OTHERS}"):
            labelled[rows - 1] = filled
        elif len(cells) < 2 or len(filled) > 1 or not _is_sentence("".join(filled)):
            break
        rows -= 1
    if labelled and not any(_is_summary(table, *item, rows) for item in labelled.items()):
        return max(labelled) + 1
    return rows - (rows == table.rows and table.starts_file and _is_bare_total(table))


def _is_sentence(cell: str) -> bool:
    return " " in cell and not is_number(cell)


def _refuse_subtotals(table: Table) -> None:
    for position in range(min(len(table.names), 3) if table.separator or table.ends_file else 0):
        if not is_numeric(table.column(position)):
            found = matches(to_text(table.column(position)), "(?i)^sub[- ]?total")
            if found.any():
                raise InputError(
                    f"{table.describe(position, int(found.argmax()))} marks a subtotal, which is "
                    "no observation; remove such rows"
                )


def _values(table: Table, position: int) -> np.ndarray:
    if is_numeric(column := table.column(position)):
        return to_floats(column)
    return max(table.readings(position).by_mark.values(), key=lambda v: (~np.isnan(v)).sum())


def _is_summary(table: Table, row: int, cells: list[str], rows: int) -> bool:
    """A firm may be called Total, so the first `rows` rows have to bear the label out."""
    label = next((label for label in _STATISTICS if _is_labelled(cells, label)), None)
    if label is None:
        return False
    agreeing, largest = [], []
    for position in set(range(len(table.names))) - table.index:
        values = _values(table, position)
        above = values[:rows][np.isfinite(values[:rows])]
        if len(above) > 1 and np.isfinite(values[row]) and values[row]:
            agreeing.append(np.isclose(_STATISTICS[label](above), values[row], rtol=0.01, atol=0))
            largest.append(abs(values[row]) > abs(above).max())
    # One column is proof enough of a total, since others may hold rates.
    if table.starts_file and sum(agreeing) > (0 if label == _TOTAL else len(agreeing) // 3):
        return True
    if not table.starts_file or (label == _TOTAL and 2 * sum(largest) > len(largest)):
        raise InputError(f"{table.source}, {table.locate(row)} looks like a totals row; remove it")
    return False


def _is_bare_total(table: Table) -> bool:
    """Whether the last row has no label but is the sum of the others in every numeric column."""
    sums = 0
    for position in set(range(len(table.names))) - table.index if table.rows > 5 else ():
        values = _values(table, position)
        if np.isfinite(values[-1]):
            with np.errstate(all="ignore"):
                if not np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-9, atol=0):
                    return False
            sums += values[-1] != 0
    return sums > 1
