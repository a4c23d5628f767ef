"""The folders of compiled kernels on disk. Numba is imported only to look inside one.

Numba's own cache trusts its files, misses edits to callees in other files, and cannot say what it
holds short of compiling. Here a folder serves one source on one kind of machine. It lists its files
in an index, each file's name ends in its checksum, and one bad file voids the whole folder.
"""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from linbench.backends import forks

_HERE = Path(__file__).parent
_INDEX = "index"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def source_digest(folder: Path) -> str:
    """Of every module at any depth, as compiled code may call into any of them."""
    return digest(b"".join(file.read_bytes() for file in sorted(folder.rglob("*.py"))))


@cache
def _homes() -> list[Path]:
    """Where this source's kernels may be, for any machine, the preferred place first."""
    source = source_digest(_HERE.parent)
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    roots = [Path(chosen)] if chosen else [_HERE / "__pycache__", user_cache / "numba"]
    return [root / f"linbench-{source}" for root in roots]


def exist() -> bool:
    """Whether any machine has left kernels."""
    return any(any(home.glob(f"*/{_INDEX}")) for home in _homes() if os.path.isdir(home))


def writable_home() -> Path | None:
    """Where `write` will put them."""
    for home in _homes():
        nearest = next(filter(os.path.exists, (home, *home.absolute().parents)))
        if os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK):
            return home
    return None


def _machine() -> str:
    """A digest of all but the source that the machine code depends on."""
    with forks.compiling:
        import llvmlite
        import numba
        import numpy
        from numba.core.registry import cpu_target

        processor = cpu_target.target_context.codegen().magic_tuple()
    versions = [library.__version__ for library in (llvmlite, numba, numpy)]
    return digest(repr((sys.implementation.cache_tag, versions, processor)).encode())


def _listed(folder: Path) -> list[str]:
    try:
        return (folder / _INDEX).read_text("ascii", "replace").split()
    except OSError:
        return []


def _content(file: Path) -> bytes | None:
    """None unless it is what was written."""
    with suppress(OSError, ValueError):
        content = file.read_bytes()
        if file.suffix == f".{digest(content)}":
            return content
    return None


@cache
def _folders() -> list[Path]:
    """This machine's folders, each either whole or emptied."""
    machine, usable = _machine(), []
    for folder in (home / machine for home in _homes()):
        with suppress(OSError):
            if not all(_content(folder / file) for file in _listed(folder)):
                (folder / _INDEX).unlink(missing_ok=True)
            usable.append(folder)
    return usable


def has(name: str) -> bool:
    return any(file.startswith(f"{name}.") for folder in _folders() for file in _listed(folder))


def read(name: str) -> bytes | None:
    for folder in _folders():
        for file in _listed(folder):
            if file.startswith(f"{name}.") and (content := _content(folder / file)):
                return content
    return None


def write(name: str, content: bytes) -> None:
    """Into the first folder that takes it, if any does."""
    file = f"{name}.{digest(content)}"
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # Nobody reads a file before it is listed, and processes can append lines at once.
            (folder / file).write_bytes(content)
            with (folder / _INDEX).open("a") as index:
                index.write(f"\n{file}")
            return


def loop_label(module: str, dtype: str) -> str:
    return f"{module.rpartition('.')[2]}_loop_{dtype}"
