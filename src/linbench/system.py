"""The memory that this process may take, and writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from linbench.backends import forks

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


class _MemoryFiles(NamedTuple):
    mount: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # lines of memory.stat


_V1 = _MemoryFiles(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _MemoryFiles("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def kernel_text(path: str | Path) -> str:
    """A file of the Linux kernel's; empty where there is none."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _memory_groups() -> Iterator[tuple[Path, _MemoryFiles]]:
    """This process's control groups and those above them, as the limit of each one binds."""
    for line in kernel_text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            files, group = _V1 if controllers else _V2, PurePosixPath(path.lstrip("/"))
            for level in group, *group.parents:
                yield _CGROUPS / files.mount / level, files


def _room_in(group: Path, files: _MemoryFiles) -> int:
    limit, usage = int(kernel_text(group / files.limit)), int(kernel_text(group / files.usage))
    counts = dict(map(str.split, kernel_text(group / "memory.stat").splitlines()))
    # Files once read count as used, but the kernel drops them before it kills anything.
    return limit - usage + sum(int(counts.get(name, 0)) for name in files.file_cache)


def free_memory() -> int:
    """The bytes that this process can still take, within a container's or a job's limit."""
    with forks.importing:
        import psutil

    free = psutil.virtual_memory().available
    for group, files in _memory_groups():
        with suppress(ValueError):  # no limit at this level, or a level hidden from a container
            free = min(free, _room_in(group, files))
    return max(free, 0)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must be written to and never replaced.
        with path.open("wb") as file:
            yield file
        return
    real = path.resolve()
    draft = real.with_name(f".linbench-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if real.exists():
                draft.chmod(real.stat().st_mode)
            yield file
        draft.replace(real)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
