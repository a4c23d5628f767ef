"""Telling a user's own files from those of Python, its libraries and linbench."""

import sysconfig
import traceback
from functools import cache
from pathlib import Path

import linbench.backends
import linbench.bench


@cache
def _not_users() -> list[Path]:
    ours = [package.__path__[0] for package in (linbench, linbench.backends, linbench.bench)]
    return [Path(folder).resolve() for folder in (sysconfig.get_path("stdlib"), *ours)]


def is_users(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith(("<stdin", "<ipython", "<python-input"))
    path = Path(file).resolve()
    # A compiled extension's frames name sources that are not there.
    if path.suffix in (".pyx", ".pxd", ".pxi") or {"site-packages", "dist-packages"} & {
        *path.parts
    }:
        return False
    return not any(map(path.is_relative_to, _not_users()))


def place(file: str, line: int | None) -> str:
    """A line of code, named without the folders that would tell of the machine."""
    in_cell = file.startswith("<ipython") or Path(file).parent.name.startswith("ipykernel_")
    return f"{'its notebook cell' if in_cell else Path(file).name}, line {line}"


def last_place(error: BaseException) -> str:
    """The innermost line of a user's code that `error` passed through; empty if there is none."""
    frames = [
        (one.f_code.co_filename, line) for one, line in traceback.walk_tb(error.__traceback__)
    ]
    return next((place(file, line) for file, line in reversed(frames) if is_users(file)), "")
