"""Checks on the files that a command is about to write."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from linbench import InputError


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any long work, a path that cannot be written or that holds an input.

    `outputs` maps each option to its path.
    """
    sources = list(inputs)
    taken: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        real = os.path.realpath(path)
        folder = os.path.dirname(real)
        if str(path) == "-" or os.path.isdir(path):
            raise InputError(f"{option} needs a file's name, not {path}")
        if not os.path.isdir(folder):
            raise InputError(f"{option} {path}: the folder {path.parent} does not exist")
        if any(_same_file(path, source) for source in sources):
            raise InputError(f"{option} {path} would overwrite an input: choose another name")
        needed = [path] if os.path.exists(path) else []
        needed += [Path(folder)] if not needed or path.is_file() else []
        if not all(os.access(place, os.W_OK) for place in needed):
            raise InputError(f"{option} {path}: no permission to write there")
        if taken.setdefault(real, option) != option:
            raise InputError(f"{taken[real]} and {option} both name {path}")


def _same_file(output: Path, source: str | Path) -> bool:
    with suppress(OSError):
        stat = os.stat(sys.stdin.fileno() if source == "-" else source)
        return output.is_file() and os.path.samestat(output.stat(), stat)
    return False
