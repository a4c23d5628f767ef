"""Finds the rows that are not observations, wherever they stand: totals, means and notes.

A firm may be called Total and a grade Average, so the other rows have to bear a label out.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np

from linbench.errors import InputError
from linbench.model.tables.arrays import matches
from linbench.model.tables.formats import likely_mark
from linbench.model.tables.survey import Survey
from linbench.model.tables.table import ReadOptions, Table

DATA, PART_TOTAL, TOTAL, MEAN, STATISTIC, NOTE = range(6)
SUMMARIES = PART_TOTAL, TOTAL, MEAN, STATISTIC
_SUM = "(?:totals?|totale|totaal|sum|summe|suma|gesamt)"
_SURE_TOTAL = f"(?:sub[- ]?|grand |overall ){_SUM}"
_LABELS = {
    PART_TOTAL: f"(?:{_SURE_TOTAL}|{_SUM})[ :].{{1,40}}|.{{1,40}} (?:sub[- ]?)?total|all",
    TOTAL: f"{_SURE_TOTAL}|{_SUM}",
    MEAN: "mean|average|avg",
    # Max may be a person, so these need a total or a mean, or else each other.
    STATISTIC: "median|(?:min|max)(?:imum)?|sd|std|std?.? ?dev(?:iation)?|count",
}
_TOLERANCE, ROUNDING = 0.01, 1e-9
# Subtotals at each level of nesting add up to the data once more.
_MOST_LEVELS = 4
# In a column of rare events, one row often has as many as the rest together.
_SMALL_COUNT = 4
# As a multiple of the largest other value. A film called Total Recall may well top its list.
_OUTSIZED = {TOTAL: 1, PART_TOTAL: 1.5}


def _labelled(label: str) -> str:
    return rf"(?i)^\**(?:{label})(?: \(.*\))? ?:?\**$"


def has_many_digits(values: np.ndarray) -> np.ndarray:
    """More than two that count, so that another number is unlikely to equal it by chance."""
    return ~np.isclose(values, [float(f"{value:.2g}") for value in values], ROUNDING, 0)


def find_roles(table: Table) -> np.ndarray:
    """What each row claims to be."""
    roles, sentences = np.zeros(table.rows, np.uint8), np.zeros(table.rows, bool)
    for position in sorted(table.text_columns, reverse=True):
        if not matches(cells := table.text(position), "[^0-9.,+-]").any():
            continue
        if matches(cells, _labelled("|".join(_LABELS.values()))).any():
            for role, label in _LABELS.items():
                roles[matches(cells, _labelled(label))] = role
        sentences |= matches(cells, r"^[^0-9]\S*\s.*\pL")
    # A note is some words with nothing beside them.
    filled = np.zeros(table.rows, np.int32)
    for position in range(len(table.names) if len(table.names) > 1 else 0):
        if not sentences.any():
            break
        if position in table.text_columns:
            filled += matches(table.text(position), ".")
        else:
            filled += ~np.isnan(table.floats(position))
        sentences &= filled < 2
    roles[sentences & (filled == 1)] = NOTE
    return roles


class Quantities:
    """The numeric columns, each with the decimal mark that it seems to have."""

    def __init__(self, survey: Survey, options: ReadOptions) -> None:
        self.survey = survey
        self.marks = {
            at: likely_mark(survey, profile, options)
            for at, profile in enumerate(survey.profiles)
            if survey.is_quantity(at)
        }

    def values(self, table: Table, position: int) -> np.ndarray:
        """NaN where there is no finite number."""
        if (there := self.survey.position_in(table, position)) is None:
            return np.full(table.rows, np.nan)
        values = table.readings(there).by_mark[self.marks[position]]
        return np.where(np.isfinite(values), values, np.nan)


def summary_roles(
    quantities: Quantities, tables: Iterable[tuple[Table, np.ndarray]]
) -> tuple[set[int], list[str]]:
    """The roles whose rows sum up the others, and a note for each Total taken for data."""
    shape = NOTE + 1, len(quantities.marks)
    sums, sizes, counts, largest = np.zeros((4, *shape))
    first, sure = dict[int, str](), set[int]()
    for table, roles in tables:
        for column, position in enumerate(quantities.marks):
            values = quantities.values(table, position)
            counts[:, column] += np.bincount(roles, ~np.isnan(values), shape[0])
            sums[:, column] += np.bincount(roles, values := np.nan_to_num(values), shape[0])
            sizes[:, column] += np.bincount(roles, magnitudes := abs(values), shape[0])
            np.maximum.at(largest[:, column], roles, magnitudes)
        for role in (TOTAL, PART_TOTAL):
            totals = table.take(roles == role)
            for position in sorted(totals.text_columns) if totals.rows else ():
                cells = totals.text(position)
                if (found := matches(cells, _labelled(_LABELS[role]))).any():
                    first.setdefault(role, totals.describe(position, int(found.argmax())))
                if matches(cells, f"(?i)^{_SURE_TOTAL}").any():
                    sure.add(role)
    with np.errstate(all="ignore"):
        # Where values cancel, their sum is small enough to be met by chance, so it must be
        # met almost exactly.
        kept = abs(sums[DATA]) / sizes[DATA]
        piled_up = np.isclose(kept, 1) & (sizes[DATA] > np.maximum(largest[DATA], _SMALL_COUNT))
        telling = piled_up | has_many_digits(sums[DATA])
        evidence = sums, counts, _TOLERANCE * kept**4 + ROUNDING, telling
        summaries = _borne_out([[TOTAL], [PART_TOTAL], [TOTAL, PART_TOTAL]], *evidence)
        summaries = summaries or _borne_out([[MEAN]], *evidence)
        times_largest = abs(sums / counts) / largest[DATA]
    if np.count_nonzero(counts[STATISTIC] > 1) > 1 and (largest[STATISTIC] == largest[DATA]).all():
        summaries.add(STATISTIC)
    summaries |= {role for role in first if not counts[role].any()}
    doubtful = sorted(first.keys() - summaries)
    for role in doubtful:
        outsized = times_largest[role] >= _OUTSIZED[role]
        if role in sure or 2 * outsized.sum() > np.count_nonzero(counts[role]):
            raise InputError(
                f"{first[role]} marks a totals row, but the other rows do not add up to it; "
                "remove it, or rename it if it is an observation"
            )
    note = "is fitted as data, since the other rows do not add up to it"
    return summaries, [f"{first[role]} {note}" for role in doubtful]


def _borne_out(
    choices: list[list[int]],
    sums: np.ndarray,
    counts: np.ndarray,
    tolerance: np.ndarray,
    telling: np.ndarray,
) -> set[int]:
    """The choice of roles, and those that go with it, that agrees best with the other rows."""
    best, least = set[int](), 0.0
    # Of choices that agree equally well, the later one wins.
    for roles, extra in product(choices, ([MEAN, STATISTIC], [STATISTIC], [MEAN], [])):
        data = [role for role in range(NOTE) if role not in roles + extra]
        total, rows = sums[data].sum(axis=0), counts[data].sum(axis=0)
        stated, times_stated = sums[roles].sum(axis=0), counts[roles].sum(axis=0)
        if roles == [MEAN]:
            errors, apt = abs(stated * rows / total - 1), (times_stated == 1) & (rows > 1)
        else:
            levels = np.clip(np.rint(stated / total), 1, np.minimum(times_stated, _MOST_LEVELS))
            errors = abs(stated / total - levels)
            apt = (times_stated > 0) & (2 * times_stated <= levels * rows)
        agreeing = apt & (errors < tolerance)
        # One column is proof enough of a total, since others may hold rates. A label that only
        # holds the word needs a column in which chance is unlikely, or else all of them.
        needed = apt.sum() // 3 if roles == [MEAN] else 0
        only_parts = PART_TOTAL in roles and (times_stated == counts[PART_TOTAL]).all()
        if only_parts and not telling[agreeing].any():
            needed = max(np.count_nonzero(times_stated) - 1, 0)
        misfit = (errors - _TOLERANCE)[agreeing].sum()
        if agreeing.sum() > needed and misfit < least + ROUNDING:
            best, least = {*roles, *extra}, misfit
    return best
