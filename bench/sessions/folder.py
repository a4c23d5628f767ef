"""A session's folder: starting one without overwriting anything, and taking one up again."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from linbench.bench.entrants.contenders import split_file
from linbench.bench.run import settings
from linbench.bench.run.plan import SessionPlan
from linbench.bench.sessions import machine, provenance, record
from linbench.bench.sessions.record import Machine, Session, read_session
from linbench.errors import InputError
from linbench.system import replacing

RESULTS = Path("results")
REPORT_NAME = "report.html"
# Files are compared by their contents, and limits on time may change.
_MAY_DIFFER = ("data", "contenders", "timeout", "budget", "python_limit", "processes")


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write in {folder}: {error.strerror}; name another folder with --out"
        ) from None


def create_new() -> Path:
    stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
    _make(RESULTS)
    for attempt in count(1):
        folder = RESULTS / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def latest_unfinished() -> Path:
    files = sorted(RESULTS.glob(f"*/{record.FILE_NAME}"), key=os.path.getmtime, reverse=True)
    for file in files:
        with suppress(InputError):
            if not read_session(file).finished:
                return file.parent
    raise InputError(f"there is no unfinished session in {RESULTS}/; name one with --out")


def require_unused(folder: Path) -> None:
    if any(os.path.exists(path) and not path.is_dir() for path in (folder, *folder.parents)):
        raise InputError(f"--out {folder} is not a folder")
    for name in (record.FILE_NAME, settings.FILE_NAME, REPORT_NAME):
        if os.path.exists(folder / name):
            advice = " or add --resume" if name == record.FILE_NAME else ""
            raise InputError(f"{folder} already holds a {name}; choose another --out{advice}")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    _make(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another linbench is still running in {folder}") from None
        yield
    finally:
        os.close(handle)


def begin(plan: SessionPlan, here: Machine, folder: Path) -> Session:
    require_unused(folder)
    started = Session(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=here,
        versions=plan.versions,
        commit=provenance.commit(),
        settings=plan.settings.shareable(folder),
        fingerprints=plan.fingerprints,
        pending=[job.cell for job in plan.jobs],
        finished=False,
        name=folder.resolve().name,
    )
    record.write_session(started, folder)
    with replacing(folder / settings.FILE_NAME) as file:
        file.write(settings.as_toml(started.settings).encode(errors="replace"))
    return started


def stored_settings(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    """A session's settings, provided that each of its files is found or is given again."""
    stored = settings.located(read_session(folder).settings, folder)
    files = [("contenders", split_file(text)[0]) for text in stored.get("contenders", [])]
    if stored.get("data") not in (None, settings.BUNDLED):
        files.append(("data", stored["data"]))
    for name, file in files:
        if file and name not in given and not Path(file).is_file():
            option = name.removesuffix("s")
            raise InputError(f"to resume, say where {Path(file).name} is: give --{option} again")
    return stored


def resume(plan: SessionPlan, here: Machine, folder: Path) -> Session:
    """The stored session, if what is left would be measured under the same conditions."""
    stored = read_session(folder)
    now = plan.settings.shareable(folder)
    changed = [f"the setting {name}" for name in _differing(stored.settings, now, _MAY_DIFFER)]
    changed += [f"the {name}" for name in _differing(stored.fingerprints, plan.fingerprints)]
    changed += [f"{name}'s version" for name in _differing(stored.versions, plan.versions)]
    for one in stored.contenders.values():
        installed = {name: _installed(name) for name in one.versions}
        changed += [f"{name}'s version" for name in _differing(one.versions, installed)]
    if machine.identity(stored.machine) != machine.identity(here):
        changed.append("the hardware")
    if {cell.key for cell in stored.cells + stored.pending} != {job.cell.key for job in plan.jobs}:
        changed.append("the list of cells (a --scheduler must be given again)")
    if changed:
        raise InputError(f"cannot resume {folder}: {changed[0]} has changed; start a new session")
    return stored


def _installed(package: str) -> str | None:
    return next((found.version for found in distributions(name=package)), None)


def _differing(before: dict, after: dict, ignored: tuple[str, ...] = ()) -> list[str]:
    return [k for k in before | after if k not in ignored and before.get(k) != after.get(k)]
