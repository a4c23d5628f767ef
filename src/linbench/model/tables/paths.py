"""The files that folders and globs stand for."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from linbench.errors import InputError

_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".parquet", ".parq", ".pq", ".xlsx"}
# Tables that cannot be read. They are refused by name, since to skip one would lose its rows.
_SUFFIXES |= {".bz2", ".xz", ".zst", ".xls", ".ods"}
_HIDDEN = (".", "_", "~$")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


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
