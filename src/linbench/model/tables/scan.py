"""Describes data too large for one process as parts that workers can load on their own."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linbench.backends.errors import InputError
from linbench.model.tables.dataset import DEFAULTS
from linbench.model.tables.footers import count_observations
from linbench.model.tables.matrix import build, expanded_width, with_levels
from linbench.model.tables.parts import Part, file_parts
from linbench.model.tables.plan import Feature, Plan, Request, make_plan
from linbench.model.tables.survey import Profile, decimal_mark, marks_in_use
from linbench.model.tables.table import ReadOptions, Table

PART_BYTES = 64_000_000
# Enough rows to tell numbers from text. A later cell that disagrees is an error, not a misread.
_SURVEY_ROWS = 100_000
_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".parquet", ".parq", ".pq", ".xlsx"}
# Tables that cannot be read. They are refused by name, since to skip one would lose its rows.
_SUFFIXES |= {".bz2", ".xz", ".zst", ".xls", ".ods"}
_HIDDEN = (".", "_", "~$")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Loader:
    """Returns one part's complete rows as (X, y). Small, and safe to pickle."""

    part: Part
    plan: Plan

    def __call__(self) -> tuple[np.ndarray, np.ndarray]:
        table = self.part.read()
        return build(table, self.plan, count_observations(table))


@dataclass(frozen=True)
class Scan:
    loaders: tuple[Loader, ...]
    target: str
    features: tuple[str, ...]
    encoding: tuple[Feature, ...]
    # All the data rows, complete or not. Less the rows that a fit used, it gives those dropped.
    rows: int
    left_out: dict[str, str]
    notes: tuple[str, ...] = ()


def scan_dataset(
    paths: Paths,
    target: str | None = None,
    features: Sequence[str] | None = None,
    one_hot: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
    degree: int = 1,
    part_bytes: int = PART_BYTES,
) -> Scan:
    """Like `read_dataset`, for files, folders and globs. The first file's columns count."""
    files = find_files(paths)

    def parts(max_rows: int) -> Iterator[Part]:
        return (part for path in files for part in file_parts(path, options, max_rows))

    def tables(max_rows: int) -> Iterator[tuple[Table, int]]:
        for part in parts(max_rows):
            table = part.read()
            yield table, count_observations(table)

    def rows_per_part(width: int) -> int:
        return max(part_bytes // (8 * (width + 1)), 1)

    first, profiles = _survey(tables(min(rows_per_part(1), _SURVEY_ROWS)), options)
    if first is None:
        raise InputError(f"{files[0]} has no rows of data")
    plan = make_plan(first, profiles, Request(target, features, one_hot), options)
    plan = with_levels(plan, tables(rows_per_part(len(plan.encoding))))
    width = expanded_width(len(plan.features), degree, first.source)
    loaders = tuple(Loader(part, plan) for part in parts(rows_per_part(width)))
    rows = sum(loader.part.rows for loader in loaders)
    return Scan(
        loaders, plan.target, plan.features, plan.encoding, rows, plan.left_out, first.notes
    )


def _survey(
    tables: Iterator[tuple[Table, int]], options: ReadOptions
) -> tuple[Table | None, list[Profile]]:
    """Reads on for as long as some column's meaning is open, looking only at those columns."""
    first, profiles, seen = None, list[Profile](), 0
    for table, rows in tables:
        if first is None:
            first, profiles = table, [Profile() for _ in table.names]
        if seen < _SURVEY_ROWS:
            unsettled = list(range(len(profiles)))
        same_columns = table.names == first.names
        for position in unsettled:
            there = position if same_columns else _position_in(table, first.names[position])
            if there is not None:
                profiles[position].add(table, there, rows)
        seen += rows
        unsettled = _unsettled(first, profiles, options)
        if seen >= _SURVEY_ROWS and not unsettled:
            break
    return first, profiles


def _position_in(table: Table, name: str) -> int | None:
    try:
        return table.find(name)
    except InputError:
        return None  # If the column turns out to be needed, its loader says that it is absent.


def _unsettled(first: Table, profiles: list[Profile], options: ReadOptions) -> list[int]:
    in_use = marks_in_use(profiles)

    def is_open(position: int, profile: Profile) -> bool:
        if profile.kind == "empty":
            return bool(first.labels[position]) or not any(first.labels)
        if profile.kind != "numbers" or options.mark:
            return False
        return decimal_mark(profile, in_use, first.separator) is None

    return [position for position, profile in enumerate(profiles) if is_open(position, profile)]


def find_files(paths: Paths, others: list[str] | None = None) -> list[str]:
    """Absolute paths, since workers may run in another folder. No file comes twice.

    A folder's files that are not named as tables are added to `others`.
    """
    others = [] if others is None else others
    files: dict[str, str] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        if path == "-":
            raise InputError("standard input cannot be read in parts; save it to a file")
        found = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
        found = [f for match in found for f in _files_under(Path(match), match == path, others)]
        if not found:
            raise InputError(f"cannot read {path}: no table file matches")
        for file in found:
            files.setdefault(os.path.realpath(file), os.path.abspath(file))
    if not files:
        raise InputError("no file was given")
    return list(files.values())


def _files_under(path: Path, named: bool, others: list[str]) -> list[str]:
    """Passes over what Spark, Excel and others leave beside the data, such as _SUCCESS."""
    if not named and path.name.startswith(_HIDDEN):
        return []
    if not path.is_dir():
        return [str(path)]
    files = []
    for child in sorted(path.iterdir()):
        if child.is_dir() or child.suffix.lower() in _SUFFIXES:
            files += _files_under(child, False, others)
        elif not child.name.startswith(_HIDDEN):
            others.append(str(child))
    return files
