"""Reads a table to predict from: every row of it, in the formats that the model knows."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from linbench.model.tables.arrays import TEXT, from_numpy, matches, pc, to_text
from linbench.model.tables.dataset import DEFAULTS
from linbench.model.tables.dates import settle_dates
from linbench.model.tables.files import read_tables
from linbench.model.tables.formats import settle_format
from linbench.model.tables.limits import check_size
from linbench.model.tables.matrix import fill_features
from linbench.model.tables.plan import Feature
from linbench.model.tables.spelling import PLAIN
from linbench.model.tables.survey import Survey
from linbench.model.tables.table import Reading, ReadOptions, Table


@dataclass(frozen=True)
class FeatureTable:
    """A table to predict from. X has one row for each of its rows, with NaN where missing."""

    names: tuple[str, ...]
    # Each column's cells as they were, but that the model's numbers are respelled plainly.
    cells: tuple[pa.ChunkedArray, ...]
    X: np.ndarray
    # How many lines are not rows, for each reason.
    passed_over: dict[str, int]


def read_features(
    path: str | os.PathLike[str], encoding: Sequence[Feature], options: ReadOptions = DEFAULTS
) -> FeatureTable:
    """Builds X as `encoding` says, from the columns of those names."""
    na = [code for feature in encoding if feature.format for code in feature.format.na]
    options = replace(options, na=(*na, *options.na))
    width = sum(len(feature.columns) for feature in encoding)
    tables, held = [], 0
    for table in read_tables(os.fspath(path), Reading(options, [f.name for f in encoding], True)):
        tables.append(table)
        held += table.nbytes + 8 * table.rows * width
        check_size(held // 4, f"{table.source}, as cells and numbers,", in_parts=False)
    first, survey = tables[0], Survey(tables[0])
    for table in tables:
        survey.add(table)
    encoding = [_as_written(feature, survey, tables, options) for feature in encoding]
    X, start = np.empty((sum(table.rows for table in tables), width), order="F"), 0
    for table in tables:
        fill_features(table, encoding, X[start : (start := start + table.rows)], strict=True)
    numeric = {first.find(f.name): f.format for f in encoding if f.levels is None}
    names, cells = [], []
    for position, label in enumerate(first.labels):
        form = numeric.get(position)
        mark = (form.decimal or ".") if form and form.origin is None else None
        column = [_echo(table, position, mark) for table in tables]
        if label or position in numeric or any(matches(chunk, r"\S").any() for chunk in column):
            names.append(label if position in first.index else first.names[position])
            cells.append(pa.chunked_array(column, TEXT))
    passed_over = sum((table.skipped for table in tables), Counter[str]())
    return FeatureTable(tuple(names), tuple(cells), X, dict(passed_over))


def _as_written(
    feature: Feature, survey: Survey, tables: list[Table], options: ReadOptions
) -> Feature:
    """The feature with the format of these tables, which must agree with that of the fit."""
    position, fitted = survey.first.find(feature.name), feature.format
    if feature.levels is not None:
        return feature
    if fitted is None or fitted.origin is None:
        return replace(feature, format=settle_format(survey, position, options, fitted=fitted))
    order = fitted.day_first if options.day_first is None else options.day_first
    day_first = settle_dates(tables, feature.name, order)[1]
    return replace(feature, format=replace(fitted, day_first=day_first))


def _echo(table: Table, position: int, mark: str | None) -> pa.Array:
    if mark is None:
        return to_text(table.column(position), trim=False)
    cells, by_mark = table.text(position), table.readings(position).by_mark
    plain = matches(cells, f"^{PLAIN}$") & (by_mark[mark] == by_mark["."])
    if not (respell := np.isfinite(by_mark[mark]) & ~plain).any():
        return cells
    return pc.if_else(from_numpy(respell), from_numpy(by_mark[mark]).cast(TEXT), cells)
