"""Turns a table's cells into X and y, as a plan says."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import is_numeric, matches, to_floats, to_integers, to_text
from linbench.model.tables.limits import MAX_LEVELS, check_width
from linbench.model.tables.plan import Feature, Plan
from linbench.model.tables.spelling import CODE, PLAIN, is_missing
from linbench.model.tables.survey import FALSE, TRUE
from linbench.model.tables.table import Table, listed, quoted


def fill_numbers(table: Table, name: str, form: str, out: np.ndarray) -> bool:
    """Writes the column's first values to `out`, NaN where missing. True if none is missing."""
    position, rows = table.find(name), len(out)
    if is_numeric(column := table.column(position)):
        to_floats(column[:rows], out)
    else:
        out[:] = _text_values(table, position, form, rows)
    with np.errstate(all="ignore"):
        if np.isfinite(out.sum()):
            return True
    if (infinite := np.isinf(out)).any():
        raise InputError(
            f"{table.describe(position, int(infinite.argmax()))} is not finite; "
            "correct it, or empty the cell"
        )
    return False


def _text_values(table: Table, position: int, form: str, rows: int) -> np.ndarray:
    readings = table.readings(position)
    values = readings.by_mark["." if form == "truths" else form]
    if form == "truths" or np.isnan(values).all():
        truths = [matches(readings.cells, TRUE), matches(readings.cells, FALSE)]
        values = np.select(truths, [1.0, 0.0], values)
    if (stray := (np.isnan(values) & ~readings.missing)[:rows]).any():
        row = int(stray.argmax())
        problem = (
            "is not a number. Correct it or empty the cell; --features can leave the column "
            "out, and --one-hot can encode it as categories"
        )
        if not all(np.isnan(reading[row]) for reading in readings.by_mark.values()):
            problem = (
                f"is not a number with the decimal mark '{form}'; correct it, or see --decimal"
            )
        raise InputError(f"{table.describe(position, row)} {problem}")
    if readings.clash is not None and readings.clash < rows:
        raise InputError(
            f"{table.describe(position, readings.clash)} differs from the column's other cells "
            "in its currency or percent sign; write them all in one unit"
        )
    return values[:rows]


def _level(cell: str) -> str:
    """One spelling for a level, whether a file has it as 4, 4.0, TRUE or true."""
    if re.fullmatch(PLAIN, cell) and not re.fullmatch(f"{CODE}|[0-9]+[eE][0-9]+", cell):
        return cell if cell.lstrip("-").isdigit() else repr(float(cell)).removesuffix(".0")
    return cell.lower() if cell.lower() in ("true", "false") else unicodedata.normalize("NFC", cell)


def _categories(table: Table, name: str, rows: int) -> tuple[list[str], np.ndarray]:
    """The column's distinct cells, and which of them each row holds."""
    encoded = to_text(table.column(table.find(name))[:rows]).dictionary_encode()
    _check_levels(name, len(encoded.dictionary))
    return [*map(_level, encoded.dictionary.to_pylist())], to_integers(encoded.indices)


def _check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"column {quoted(name)} has over {MAX_LEVELS:,} values, the limit for --one-hot"
        )


def _real_levels(cells: Iterable[str]) -> set[str]:
    """Without the marks for a missing value. None is a category, and so is NA beside EU."""
    cells = set(cells)
    words = {"none"}
    if any(re.fullmatch("[A-Z]{2,4}", cell) and not is_missing(cell) for cell in cells):
        words.add("na")
    return {cell for cell in cells if not is_missing(cell) or cell.lower() in words}


def with_levels(plan: Plan, parts: Iterable[tuple[Table, int]]) -> Plan:
    """Fills in the one-hot levels: those of complete rows, since others would have no data."""
    names = [feature.name for feature in plan.encoding if feature.levels is not None]
    if not names:
        return plan
    # Whether NA is a level is known only at the end, so rows are grouped by their doubtful cells.
    found: dict[tuple[str | None, ...], list[set[str]]] = {}
    for table, rows in parts:
        complete, values = np.ones(rows, bool), np.empty(rows)
        for name, form in plan.formats.items():
            if not fill_numbers(table, name, form, values):
                complete &= ~np.isnan(values)
        _gather_levels([_categories(table, name, rows) for name in names], complete, found)
    real = [
        _real_levels(c for sets in found.values() for c in sets[at]) for at in range(len(names))
    ]
    kept = [
        sets
        for marks, sets in found.items()
        if all(mark is None or mark in real[at] for at, mark in enumerate(marks))
    ]
    levels = {
        name: _ordered(name, {cell for sets in kept for cell in sets[at]})
        for at, name in enumerate(names)
    }
    return replace(plan, encoding=tuple(Feature(f.name, levels.get(f.name)) for f in plan.encoding))


def _gather_levels(
    columns: list[tuple[list[str], np.ndarray]],
    complete: np.ndarray,
    found: dict[tuple[str | None, ...], list[set[str]]],
) -> None:
    doubtful = np.zeros(len(complete), bool)
    for cells, codes in columns:
        doubtful |= np.array([*map(is_missing, cells)], bool)[codes]
    sure = found.setdefault((None,) * len(columns), [set() for _ in columns])
    for seen, (cells, codes) in zip(sure, columns, strict=True):
        seen.update(
            cells[code] for code in np.flatnonzero(np.bincount(codes[complete & ~doubtful]))
        )
    combinations = np.column_stack([codes[complete & doubtful] for _, codes in columns])
    for combination in np.unique(combinations, axis=0):
        row = [cells[code] for (cells, _), code in zip(columns, combination, strict=True)]
        marks = tuple(cell if is_missing(cell) else None for cell in row)
        for seen, cell in zip(found.setdefault(marks, [set() for _ in row]), row, strict=True):
            seen.add(cell)


def _ordered(name: str, levels: set[str]) -> tuple[str, ...]:
    _check_levels(name, len(levels))
    if len(levels) < 2:
        raise InputError(
            f"--one-hot needs two or more values in column {quoted(name)}, and the complete rows "
            f"have {listed(sorted(levels)) or 'none'}"
        )
    numeric = all(re.fullmatch(PLAIN, level) for level in levels)
    return tuple(sorted(sorted(levels), key=float if numeric else str.casefold))


def lookalike_levels(encoding: Sequence[Feature]) -> Iterator[str]:
    """A message for each column with levels that may be one word, or codes such as AA and Aa."""
    for feature in encoding:
        spellings: dict[str, list[str]] = {}
        for level in feature.levels or ():
            key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            spellings.setdefault(key, []).append(level)
        if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
            yield (
                f"{listed(alike)} are separate levels of column {quoted(feature.name)}; "
                "spell alike those that mean the same"
            )


def _fill_one_hot(table: Table, feature: Feature, out: np.ndarray, strict: bool) -> bool:
    levels = {level: code for code, level in enumerate(feature.levels or ())}
    cells, codes = _categories(table, feature.name, len(out))
    missing, unseen = -1, -2
    known = [levels.get(cell, missing if is_missing(cell) else unseen) for cell in cells]
    codes = np.array(known, np.int64)[codes]
    if strict and (new := codes == unseen).any():
        raise InputError(
            f"{table.describe(table.find(feature.name), int(new.argmax()))} was not in the data "
            f"that the model was fitted to, which had {listed(list(levels))}"
        )
    out[:] = 0
    rows = np.flatnonzero(codes > 0)
    out[rows, codes[rows] - 1] = 1
    out[codes < 0] = np.nan
    return not (codes < 0).any()


def build_features(
    table: Table, encoding: Sequence[Feature], formats: dict[str, str], rows: int, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """X in Fortran order, and which rows are complete. Unless `strict`, a new level is missing."""
    X = np.empty((rows, sum(len(feature.columns) for feature in encoding)), order="F")
    complete, first = np.ones(rows, bool), 0
    for feature in encoding:
        block = X[:, first : (first := first + len(feature.columns))]
        if feature.levels is None:
            whole = fill_numbers(table, feature.name, formats[feature.name], block[:, 0])
        else:
            whole = _fill_one_hot(table, feature, block, strict)
        if not whole:
            complete &= ~np.isnan(block).any(axis=1)
    return X, complete


def build(table: Table, plan: Plan, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """X and y from those of the first `rows` rows that are complete."""
    X, complete = build_features(table, plan.encoding, plan.formats, rows, strict=False)
    y = np.empty(rows)
    if not fill_numbers(table, plan.target, plan.formats[plan.target], y):
        complete &= ~np.isnan(y)
    if complete.all():
        return X, y
    return X.T.compress(complete, axis=1).T, y[complete]


def expanded_width(features: int, degree: int | Sequence[int], source: str) -> int:
    width = features * max(int(np.max(degree)), 1)
    check_width(width, f"{source}, with its one-hot levels and powers,")
    return width
