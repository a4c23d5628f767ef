"""Finds a totals row that no label gives away, such as World or one with a blank name."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from linbench.errors import InputError
from linbench.model.tables.table import Table, Tables
from linbench.model.tables.totals import ROUNDING, Quantities, has_many_digits

# In more rows than this, a total that is no column's extreme weighs too little to look for.
FEW_ROWS = 100_000
# Published totals are rounded apart from their rows.
_TOLERANCE = 5e-4
# A total that could move a fit to that many rows is over this many times a value's mean size.
_OUTSIZED = 16


def stands_out(quantities: Quantities, tables: Tables, sample: Callable[[], Table]) -> bool:
    """Whether some column's extreme is a half of its sum, or a third as over subtotals."""
    profiles = quantities.survey.profiles
    sums = {at: profiles[at].sums[mark] for at, mark in quantities.marks.items()}
    # Parquet's statistics give no sums, so only the columns that look suspect are read for them.
    if unknown := [at for at in sums if math.isnan(sums[at])]:
        table = sample()
        sizes = {at: np.nansum(abs(quantities.values(table, at))) / table.rows for at in unknown}
        suspect = [
            at for at in unknown if max(map(abs, profiles[at].range)) > _OUTSIZED * sizes[at]
        ]
        if suspect:
            sums.update(zip(suspect, _measure(quantities, tables(), suspect)[0], strict=True))
    return any(
        math.isclose(total / share, end, rel_tol=_TOLERANCE)
        for at, total in sums.items()
        for share in (2, 3)
        for end in profiles[at].range
    )


def _measure(quantities: Quantities, tables: Iterable[Table], columns: list[int]) -> np.ndarray:
    """Each column's sum, its sum of sizes, how many values are not zero, and the largest size."""
    measures = np.zeros((4, len(columns)))
    for table in tables:
        for at, own in zip(columns, measures.T, strict=True):
            values = quantities.values(table, at)
            sizes = abs(values := values[~np.isnan(values)])
            own[:3] += values.sum(), sizes.sum(), np.count_nonzero(sizes)
            own[3] = sizes.max(initial=own[3])
    return measures


@np.errstate(over="ignore", invalid="ignore")
def find_bare_totals(quantities: Quantities, tables: Tables) -> list[np.ndarray]:
    """For each table, the rows that are the sum of all the others."""
    columns = np.array(list(quantities.marks), int)
    sums, sizes, filled, largest = _measure(quantities, tables(), columns.tolist())
    # How many values bear witness. Where they cancel, a sum is met by chance.
    witnesses = np.where(abs(sums) >= sizes * (1 - ROUNDING), filled - 1, 0)
    halves = (witnesses >= 5) & np.isclose(largest, sizes / 2, _TOLERANCE, 0)
    thirds = (witnesses >= 8) & np.isclose(largest, sizes / 3, ROUNDING, 0)
    beyond_chance = ((witnesses >= 4) | has_many_digits(sums / 2)).any()

    def peaks(table: Table, among: np.ndarray) -> np.ndarray:
        """Two columns are proof enough, since others may hold years or rates."""
        count = np.zeros(table.rows, np.int32)
        for at, peak in zip(columns[among].tolist(), largest[among], strict=True):
            count += abs(quantities.values(table, at)) == peak
        return count > 1

    found = []
    for table in tables():
        if (nested := peaks(table, thirds)).any():
            raise InputError(
                f"{table.source}, {table.locate(int(nested.argmax()))} seems to be a total, with "
                "subtotals among the other rows; remove them, or label each Total"
            )
        rows = peaks(table, halves)
        if beyond_chance:
            rows |= _rows_holding(quantities, table, sums / 2)
        found.append(np.flatnonzero(rows))
    return found


def _rows_holding(quantities: Quantities, table: Table, total: np.ndarray) -> np.ndarray:
    """The rows whose numbers are all those of `total`, with two or more that are not zero."""
    alike, proofs = np.ones(table.rows, bool), np.zeros(table.rows, np.int32)
    for position, half in zip(quantities.marks, total, strict=True):
        values = quantities.values(table, position)
        alike &= np.isnan(values) | (abs(values - half) <= ROUNDING * abs(half))
        proofs += abs(values) > 0
        if not alike.any():
            break
    return alike & (proofs > 1)
