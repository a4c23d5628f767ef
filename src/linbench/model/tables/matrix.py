"""Turns a table's cells into X and y, as a plan says."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from linbench.errors import InputError
from linbench.model.tables.arrays import matches, to_integers
from linbench.model.tables.dates import read_days
from linbench.model.tables.formats import Format
from linbench.model.tables.limits import MAX_LEVELS, check_width
from linbench.model.tables.plan import Feature, Plan
from linbench.model.tables.spelling import CODE, FALSE, PLAIN, TRUE, is_missing
from linbench.model.tables.table import Table, Tables, listed, quoted

_is_capital_code = re.compile("(?!NONE)[A-Z]{2,4}").fullmatch


def fill_numbers(table: Table, name: str, form: Format | None, out: np.ndarray) -> bool:
    """Writes a column's values to `out`, NaN where missing. True if none is missing."""
    position, form = table.find(name), form or Format()
    if form.origin is not None:
        out[:] = read_days(table, position, form.origin, form.day_first)
    elif position not in table.text_columns:
        table.floats(position, out)
    else:
        readings = table.readings(position)
        out[:] = readings.by_mark[form.decimal or "."]
        if (words := np.isnan(out) & ~readings.missing).any():
            cells = table.text(position)
            out[:] = np.select([matches(cells, TRUE), matches(cells, FALSE)], [1.0, 0.0], out)
            if (words := words & np.isnan(out)).any():
                raise InputError(f"{table.describe(position, int(words.argmax()))} is not a number")
    with np.errstate(all="ignore"):
        return bool(np.isfinite(out.sum()))


def _target_and_weights(table: Table, plan: Plan) -> tuple[list[np.ndarray], np.ndarray]:
    """y, then the weights if there are any; and the rows that have both, and some weight."""
    columns, usable = [], np.ones(table.rows, bool)
    for feature in filter(None, (plan.target, plan.weights)):
        columns.append(values := np.empty(table.rows))
        if not fill_numbers(table, feature.name, feature.format, values):
            usable &= ~np.isnan(values)
    if plan.weights:
        if (negative := values < 0).any():
            cell = table.describe(table.find(plan.weights.name), int(negative.argmax()))
            raise InputError(f"{cell} is a negative weight")
        usable &= values > 0
    return columns, usable


def _level(cell: str) -> str:
    """One spelling for a level, whether a file has it as 4, 4.0, TRUE or true."""
    if re.fullmatch(PLAIN, cell) and not re.fullmatch(f"{CODE}|[0-9]+[eE][0-9]+", cell):
        return cell if cell.lstrip("-").isdigit() else repr(float(cell)).removesuffix(".0")
    return cell.lower() if cell.lower() in ("true", "false") else unicodedata.normalize("NFC", cell)


def _categories(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """The column's distinct cells, and which of them each row holds."""
    encoded = table.text(table.find(name)).dictionary_encode()
    _check_levels(name, len(encoded.dictionary))
    na = {_level(code).lower() for code in table.na}
    levels = map(_level, encoded.dictionary.to_pylist())
    return ["" if level.lower() in na else level for level in levels], to_integers(encoded.indices)


def _check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"column {quoted(name)} has over {MAX_LEVELS:,} values, the limit for --one-hot"
        )


def with_levels(plan: Plan, tables: Tables) -> Plan:
    """Fills in the one-hot levels: those of complete rows, since others would have no data."""
    names = [feature.name for feature in plan.encoding if feature.levels is not None]
    if not names:
        return plan
    found = _find_levels(plan, tables(), {name: {"none"} for name in names})
    # None is always a level, but NA only beside other codes such as EU.
    coded = {name for name in names if any(map(_is_capital_code, found[name]))}
    if coded:
        words = {name: {"none", "na"} if name in coded else {"none"} for name in names}
        found = _find_levels(plan, tables(), words)
    levels = {name: _ordered(name, found[name]) for name in names}
    return replace(
        plan, encoding=tuple(replace(f, levels=levels.get(f.name)) for f in plan.encoding)
    )


def _find_levels(
    plan: Plan, tables: Iterable[Table], words: dict[str, set[str]]
) -> dict[str, set[str]]:
    """`words` holds, for each one-hot column, the marks that are no missing value there."""
    found: dict[str, set[str]] = {name: set() for name in words}
    numeric = [feature for feature in plan.encoding if feature.levels is None]
    for table in tables:
        complete, values = _target_and_weights(table, plan)[1], np.empty((table.rows, 1))
        for feature in numeric:
            complete &= fill_features(table, [feature], values, strict=False)
        columns = {name: _categories(table, name) for name in words}
        for name, (cells, codes) in columns.items():
            real = [not is_missing(cell) or cell.lower() in words[name] for cell in cells]
            complete &= np.array(real, bool)[codes]
        for name, (cells, codes) in columns.items():
            found[name].update(cells[at] for at in np.flatnonzero(np.bincount(codes[complete])))
            _check_levels(name, len(found[name]))
    return found


def _ordered(name: str, levels: set[str]) -> tuple[str, ...]:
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
    cells, codes = _categories(table, feature.name)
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


def fill_features(
    table: Table, encoding: Sequence[Feature], X: np.ndarray, strict: bool
) -> np.ndarray:
    """Returns which rows are complete. Unless `strict`, a new level is missing."""
    complete, first = np.ones(table.rows, bool), 0
    for feature in encoding:
        block = X[:, first : (first := first + len(feature.columns))]
        if feature.levels is None:
            whole = fill_numbers(table, feature.name, feature.format, block[:, 0])
        else:
            whole = _fill_one_hot(table, feature, block, strict)
        if not whole:
            complete &= ~np.isnan(block).any(axis=1)
    return complete


def build(tables: Iterable[Table], plan: Plan, rows: int) -> tuple[np.ndarray, ...]:
    """X in Fortran order, y and any weights, from the complete ones among at most `rows` rows."""
    X = np.empty((rows, len(plan.features)), order="F")
    others, filled = [np.empty(rows) for _ in filter(None, (plan.target, plan.weights))], 0
    for table in tables:
        block = X[filled : filled + table.rows]
        columns, complete = _target_and_weights(table, plan)
        complete &= fill_features(table, plan.encoding, block, strict=False)
        count = int(complete.sum())
        if count < table.rows:
            block[:count], columns = block[complete], [values[complete] for values in columns]
        for whole, values in zip(others, columns, strict=True):
            whole[filled : filled + count] = values
        filled += count
    return np.asfortranarray(X[:filled]), *(whole[:filled] for whole in others)


def expanded_width(features: int, degree: int | Sequence[int], source: str) -> int:
    width = features * max(int(np.max(degree)), 1)
    check_width(width, f"{source}, with its one-hot levels and powers,")
    return width
