"""Describes data too large for one process as parts that workers can load on their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linbench.model.tables.dataset import DEFAULTS, Description, describe
from linbench.model.tables.matrix import build, expanded_width
from linbench.model.tables.parts import Part, Parts
from linbench.model.tables.paths import Paths, find_files
from linbench.model.tables.plan import Plan, Request
from linbench.model.tables.table import Reading, ReadOptions
from linbench.model.tables.totals import DATA

PART_BYTES = 64_000_000


@dataclass(frozen=True)
class Loader:
    """Returns some complete rows as (X, y) or (X, y, weights). Small, and safe to pickle."""

    part: Part
    rows: range
    plan: Plan

    def __call__(self) -> tuple[np.ndarray, ...]:
        table, roles = self.part.whole()
        kept = np.zeros(table.rows, bool)
        kept[self.rows.start : self.rows.stop] = True
        table = table.take(kept & (roles == DATA))
        return build([table], self.plan, table.rows)


@dataclass(frozen=True)
class Scan(Description):
    loaders: tuple[Loader, ...]


def scan_dataset(
    paths: Paths,
    target: str | None = None,
    features: Sequence[str] | None = None,
    one_hot: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
    degree: int = 1,
    part_bytes: int = PART_BYTES,
    weights: str | None = None,
) -> Scan:
    """Like `read_dataset`, for files, folders and globs. The first file's columns count."""
    parts, request = Parts(), Request(target, features, one_hot, weights)
    plan = parts.plan(find_files(paths), request, Reading(options, part_bytes=part_bytes))
    width = expanded_width(len(plan.features), degree, parts.parts[0].source)
    most_rows, loaders = max(part_bytes // (8 * (width + 1)), 1), []
    for part in parts.parts:
        # Each loader reads the whole part, so one a little too large stays whole.
        step = most_rows if part.rows > 2 * most_rows else part.rows
        loaders += [Loader(part, range(at, at + step), plan) for at in range(0, part.rows, step)]
    return Scan(**describe(parts, plan), loaders=tuple(loaders))
