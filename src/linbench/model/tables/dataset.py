"""Reads one file into memory, to fit a model to it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from linbench.errors import InputError
from linbench.model.tables.limits import check_size
from linbench.model.tables.matrix import build, expanded_width, fill_numbers
from linbench.model.tables.parts import Parts
from linbench.model.tables.plan import Feature, Plan, Request
from linbench.model.tables.table import Reading, ReadOptions, Table, quoted

DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Description:
    target: str
    # The names of X's columns.
    features: tuple[str, ...]
    encoding: tuple[Feature, ...]
    weights_column: str | None
    # All the rows, complete or not. Less the rows that a fit used, it gives those dropped.
    rows: int
    # Lines by the reason why they are not observations. "totals" and "notes" are among `rows`.
    passed_over: dict[str, int]
    # Column name to the reason why it is not a feature.
    left_out: dict[str, str]
    # What else the user should hear: the sheet that was chosen, a totals row.
    notes: tuple[str, ...]


def describe(parts: Parts, plan: Plan) -> dict[str, Any]:
    return {
        "target": plan.target.name,
        "features": plan.features,
        "encoding": plan.encoding,
        "weights_column": plan.weights.name if plan.weights else None,
        "rows": parts.rows,
        "passed_over": dict(parts.passed_over),
        "left_out": plan.left_out,
        "notes": tuple(dict.fromkeys(parts.notes)),
    }


@dataclass(frozen=True)
class Dataset(Description):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    @property
    def rows_dropped(self) -> int:
        return self.rows - len(self.y)


def read_dataset(
    path: str | os.PathLike[str],
    target: str | None = None,
    features: Sequence[str] | None = None,
    one_hot: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
    degree: int = 1,
    weights: str | None = None,
) -> Dataset:
    """The complete rows of a file, or of standard input for "-". `degree` only sizes the limit."""
    parts, request = Parts(), Request(target, features, one_hot, weights)
    plan = parts.plan([os.fspath(path)], request, Reading(options))
    source, rows = parts.parts[0].source, parts.rows
    width = expanded_width(len(plan.features), degree, source)
    what = f"{source}, as {rows:,} rows of {width:,} features,"
    check_size(8 * rows * width, what, in_parts=os.path.isfile(path))
    X, y, *weighting = build(_releasing(parts), plan, rows)
    if not len(y):
        raise _no_complete_row(parts, plan)
    return Dataset(**describe(parts, plan), X=X, y=y, weights=next(iter(weighting), None))


def _releasing(parts: Parts) -> Iterator[Table]:
    """Lets go of the cells as the matrix fills."""
    for part in parts.parts:
        yield part.observations()
        part.kept = None
        # Arrow would hold on to the memory, and reusing it is quicker than touching fresh pages.
        pa.default_memory_pool().release_unused()


def _no_complete_row(parts: Parts, plan: Plan) -> InputError:
    numeric = [f for f in (*plan.encoding, plan.target, plan.weights) if f and f.levels is None]
    missing = dict.fromkeys((feature.name for feature in numeric), 0)
    for table in parts.tables():
        for feature in numeric:
            fill_numbers(table, feature.name, feature.format, values := np.empty(table.rows))
            missing[feature.name] += int(np.isnan(values).sum())
    worst, source = max(missing, key=missing.__getitem__), parts.parts[0].source
    if plan.weights and not missing[worst]:
        return InputError(f"{source} has no row with a weight above zero")
    return InputError(
        f"{source} has no complete row: column {quoted(worst)} is missing in "
        f"{missing[worst]} of {parts.rows}. --target and --features choose other columns"
    )
