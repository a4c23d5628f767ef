"""Reads one file into memory, to fit a model or to predict with one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from linbench.backends.errors import InputError
from linbench.model.tables.arrays import (
    TEXT,
    from_numpy,
    is_numeric,
    matches,
    pc,
    text_scalar,
    to_floats,
    to_text,
)
from linbench.model.tables.files import open_table
from linbench.model.tables.footers import count_observations
from linbench.model.tables.limits import check_size
from linbench.model.tables.matrix import (
    build,
    build_features,
    expanded_width,
    fill_numbers,
    with_levels,
)
from linbench.model.tables.plan import Feature, Plan, Request, make_plan, settle_formats
from linbench.model.tables.spelling import PLAIN
from linbench.model.tables.survey import Profile, decimal_mark, marks_in_use
from linbench.model.tables.table import ReadOptions, Table, quoted

DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray
    y: np.ndarray
    target: str
    # The names of X's columns.
    features: tuple[str, ...]
    encoding: tuple[Feature, ...]
    rows_dropped: int
    # Column name to the reason why it is not a feature.
    left_out: dict[str, str]
    # What else the user should hear: the sheet that was chosen, a totals row.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FeatureTable:
    """A table to predict from. X has one row for each of its rows, with NaN where missing."""

    names: tuple[str, ...]
    # Each column's cells as Arrow text. Numbers such as "$1,200" are respelled plainly.
    cells: tuple[pa.Array, ...]
    # For each column, which of those cells are plain numbers.
    is_number: tuple[np.ndarray, ...]
    X: np.ndarray


def _profiles(table: Table, rows: int) -> list[Profile]:
    profiles = [Profile() for _ in table.names]
    for position, profile in enumerate(profiles):
        profile.add(table, position, rows)
    return profiles


def read_dataset(
    path: str | os.PathLike[str],
    target: str | None = None,
    features: Sequence[str] | None = None,
    one_hot: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
    degree: int = 1,
) -> Dataset:
    """The complete rows of a file, or of standard input for "-". `degree` only sizes the limit."""
    table = open_table(path, options)
    if not table.rows:
        raise InputError(f"{table.source} has no rows of data")
    rows = count_observations(table)
    plan = make_plan(table, _profiles(table, rows), Request(target, features, one_hot), options)
    plan = with_levels(plan, [(table, rows)])
    width = expanded_width(len(plan.features), degree, table.source)
    what = f"{table.source}, as {rows:,} rows of {width:,} features,"
    check_size(8 * rows * width, what, in_parts=os.path.isfile(path))
    X, y = build(table, plan, rows)
    if not len(y):
        raise _no_complete_row(table, plan, rows)
    notes = table.notes
    if rows < table.rows:
        notes += (f"dropped the totals or footnotes from {table.locate(rows)} on",)
    dropped = table.rows - len(y)
    return Dataset(X, y, plan.target, plan.features, plan.encoding, dropped, plan.left_out, notes)


def _no_complete_row(table: Table, plan: Plan, rows: int) -> InputError:
    values, missing = np.empty(rows), {}
    for name, form in plan.formats.items():
        fill_numbers(table, name, form, values)
        missing[name] = int(np.isnan(values).sum())
    worst = max(missing, key=missing.__getitem__)
    return InputError(
        f"{table.source} has no complete row: column {quoted(worst)} is missing in "
        f"{missing[worst]} of {rows}. --target and --features choose other columns"
    )


def read_features(
    path: str | os.PathLike[str], encoding: Sequence[Feature], options: ReadOptions = DEFAULTS
) -> FeatureTable:
    """Builds X as `encoding` says, from the columns of those names."""
    table = open_table(path, options, verbatim=True)
    profiles = _profiles(table, table.rows)
    encoding = [Feature(table.names[table.find(f.name)], f.levels) for f in encoding]
    numeric = [table.find(feature.name) for feature in encoding if feature.levels is None]
    formats = settle_formats(table, profiles, numeric, options)
    width = sum(len(feature.columns) for feature in encoding)
    check_size(8 * table.rows * width, f"{table.source}, as numbers,", in_parts=False)
    X, _ = build_features(table, encoding, formats, table.rows, strict=True)
    in_use = marks_in_use(profiles)
    names, cells = [], []
    for position, profile in enumerate(profiles):
        if table.labels[position] or profile.kind != "empty":
            mark = options.mark or decimal_mark(profile, in_use, table.separator)
            names.append(
                ""
                if position in table.index and not table.labels[position]
                else table.names[position]
            )
            cells.append(_echo(table, position, mark if profile.kind == "numbers" else None))
    is_number = tuple(matches(column, f"^{PLAIN}$") for column in cells)
    return FeatureTable(tuple(names), tuple(cells), is_number, X)


def _echo(table: Table, position: int, mark: str | None) -> pa.Array:
    if is_numeric(column := table.column(position)):
        return pc.if_else(from_numpy(np.isnan(to_floats(column))), text_scalar(""), to_text(column))
    readings = table.readings(position)
    if mark is None or readings.clash is not None:
        return readings.cells
    values = readings.by_mark[mark]
    plain = matches(readings.cells, f"^{PLAIN}$") & (values == readings.by_mark["."])
    if not (respell := np.isfinite(values) & ~plain).any():
        return readings.cells
    return pc.if_else(from_numpy(respell), from_numpy(values).cast(TEXT), readings.cells)
