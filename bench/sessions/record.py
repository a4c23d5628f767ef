"""A session on disk: `session.json`, versioned plain data that opens without numerical libraries.

Version 1 is frozen. A later release may add fields that have defaults; readers ignore fields that
they do not know. Anything else needs a new version and a reader for this one.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from linbench.backends import registry
from linbench.backends.solvers.catalog import SOLVERS, Solver
from linbench.backends.traits import Traits
from linbench.errors import InputError
from linbench.system import replacing

FORMAT = "linbench-session"
VERSION = 1
FILE_NAME = "session.json"

Mode = Literal["epochs", "converge"]
Dtype = Literal["float64", "float32"]
Kind = Literal["backend", "peer", "contender"]
Status = Literal["ok", "skipped", "wrong", "diverged", "failed", "timeout"]
MODES, DTYPES = get_args(Mode), get_args(Dtype)
DEFAULT_SOLVER = "gd"
OWN = "own"  # the solver of a contender or a peer, which has just the one

# A cell's flags, and what each tells a reader. Only "impossible" keeps a cell out of the ranking.
FLAGS = {
    "budget": "skipped because the budget ran out before it was measured",
    "float32": "computes in single precision, which the session's tolerance allows",
    "impossible": "faster than this machine can read the data: a cached or unfinished result",
    "noisy": "its rounds differ widely",
    "predicted": "skipped because smaller sizes predict that it would take too long",
    "predictions": "theta is not unique or not determined here, so predictions were compared",
    "printed": "wrote to the terminal while it ran",
    "set-up": "its set-up step only moves the data, and is not timed",
    "timed set-up": "its set-up step does more than move the data, and so is timed",
}


class Within:
    """Bounds for pydantic, which reading a session needs and writing one does not."""

    def __init__(self, **bounds: float) -> None:
        self.bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self.bounds


# The bounds are far beyond any measurement, and keep ratios and logarithms of these finite.
Count = Annotated[int, Within(ge=0, le=10**30)]
Size = Annotated[int, Within(ge=1, le=10**18)]
Amount = Annotated[float, Within(ge=0, le=1e30)]
Positive = Annotated[float, Within(ge=1e-30, le=1e30)]
Error = Annotated[float, Within(ge=0, le=sys.float_info.max)]


class CellKey(NamedTuple):
    """What identifies a cell, within a session and between sessions."""

    dataset: str
    rows: int
    features: int
    dtype: str
    mode: str
    solver: str
    backend: str
    device: str
    threads: int
    workers: int | None


def method_of(solver: str) -> Solver:
    """The catalog's record. "auto", "own" and other releases' solvers have an empty one."""
    return SOLVERS.get(solver) or Solver(solver)


@dataclass(frozen=True)
class Process:
    """What one worker process measured of one cell."""

    index: Count  # the pass over the session
    # The seconds of each warm call, by round.
    rounds: tuple[Annotated[tuple[Positive, ...], Within(min_length=1)], ...] = ()
    import_seconds: Amount | None = None
    transfer_seconds: Amount | None = None  # untimed moving and standardising
    first_call_seconds: Amount | None = None  # includes any compilation
    finished: bool = True
    batch: Count = 0  # processes of one index and batch took turns, round by round


@dataclass(frozen=True)
class Cell:
    """One entrant, solver, dtype, dataset and mode; `analysis.conclusions` derives the rest."""

    dataset: str  # "synthetic", another kind of made-up data, "diabetes" or a file's name
    rows: Size
    features: Size
    backend: str  # a backend, a peer or a contender's function
    solver: str  # "own" for the whole fits of contenders, and of peers but the stochastic one
    mode: Mode
    kind: Kind = "backend"
    dtype: Dtype = "float64"
    device: str = "cpu"
    threads: Size = 1
    workers: Size | None = None  # of a local cluster
    status: Status = "skipped"
    reason: str = ""
    cause: str = ""  # of a fault; docs/contenders.md lists them
    output: str = ""  # the end of what a contender printed
    flags: list[str] = field(default_factory=list)
    accuracy: str = ""  # only cells with the same label are ranked together
    theta_error: Error | None = None  # the worst of all calls; None if there was no finite theta
    tolerance: Error | None = None
    epochs: Count | None = None
    learning_rate: Amount | None = None  # an iterative contender's
    seconds: Positive | None = None  # the median warm call; None unless the status is "ok"
    seconds_low: Positive | None = None  # with seconds_high, the interval of `ranking.estimate`
    seconds_high: Positive | None = None
    import_seconds: Amount | None = None
    transfer_seconds: Amount | None = None
    first_call_seconds: Amount | None = None  # in the first process, with caches as they were found
    peak_bytes: Count | None = None  # the worker's resident memory, with libraries and data
    baseline_bytes: Count | None = None  # its resident memory just before the cell
    peak_device_bytes: Count | None = None
    least_bytes: Count | None = None  # what any implementation must read in one call
    least_flops: Count | None = None
    # Points of [seconds, epoch, theta_error].
    trace: list[Annotated[list[Count | Error], Within(min_length=3, max_length=3)]] = field(
        default_factory=list
    )
    processes: list[Process] = field(default_factory=list)

    @property
    def key(self) -> CellKey:
        return CellKey(*(getattr(self, name) for name in CellKey._fields))

    @property
    def samples(self) -> list[float]:
        """Every warm call's time."""
        return [time for process in self.processes for calls in process.rounds for time in calls]

    @property
    def method(self) -> Solver:
        return method_of(self.solver)

    @property
    def traits(self) -> Traits:
        return registry.traits(self.backend) if self.kind == "backend" else Traits()


@dataclass
class Device:
    """A processor and its measured limits."""

    name: str
    memory_bytes: Count | None = None
    cache_bytes: Count | None = None
    read_bytes_per_second: Positive | None = None
    flops_per_second: dict[str, Positive] = field(default_factory=dict)  # by dtype


@dataclass
class Machine:
    """The hardware, with nothing that names its owner."""

    system: str
    cores: Size
    devices: dict[str, Device]  # "cpu", and each CUDA device under the name its cells use


@dataclass
class ContenderRecord:
    versions: dict[str, str] = field(default_factory=dict)  # of the libraries that it imported
    commit: str | None = None  # of the repository that holds it
    steps: str = ""  # how an iterative one descends; completes a sentence with its name


@dataclass
class Session:
    created: str  # ISO 8601, UTC
    machine: Machine
    versions: dict[str, str] = field(default_factory=dict)
    commit: str | None = None  # ends in "-dirty" if the source had been edited
    settings: dict[str, Any] = field(default_factory=dict)  # as in session.toml
    fingerprints: dict[str, str] = field(default_factory=dict)  # hashes of the code and the data
    contenders: dict[str, ContenderRecord] = field(default_factory=dict)  # by name
    cells: list[Cell] = field(default_factory=list)
    pending: list[Cell] = field(default_factory=list)  # planned, with nothing measured yet
    passes: Count = 0  # completed passes, each with fresh worker processes
    finished: bool = True
    elapsed_seconds: Amount = 0.0
    noise: Amount | None = None  # the typical relative spread between a cell's rounds
    noisy: bool = False  # too noisy to rank on
    name: str = ""  # the folder's name; not stored

    @property
    def ok(self) -> bool:
        """Whether no cell fails the session. A peer's trouble is shown, but is not ours."""
        sound = all(cell.status in ("ok", "skipped") or cell.kind == "peer" for cell in self.cells)
        return sound and not self.unmeasured

    @property
    def unmeasured(self) -> list[str]:
        """The contenders whose every cell was skipped."""
        own = [cell for cell in self.cells if cell.kind == "contender"]
        tried = {cell.backend for cell in own if cell.status != "skipped"}
        return list(dict.fromkeys(cell.backend for cell in own if cell.backend not in tried))


def _require_sound(session: Session) -> None:
    """What a stored session must satisfy beyond its fields' types."""
    if "cpu" not in session.machine.devices:
        raise ValueError("machine.devices has no cpu")
    for position, cell in enumerate(session.cells):
        if cell.status == "ok" and (cell.seconds is None or not cell.samples):
            raise ValueError(f"cells.{position}: it is ok but has no times")
    if len({cell.key for cell in session.cells}) < len(session.cells):
        raise ValueError("a cell is listed twice")


@cache
def _validator() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Session)


def _session(data: dict[str, Any], name: str) -> Session:
    """Raises ValueError, which says what is wrong and where."""
    from pydantic import ValidationError

    try:
        session = _validator().validate_python(data | {"name": name, "cells": data.get("cells")})
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    _require_sound(session)
    for cell in session.cells:
        # Release 0.1.0 stored this in the reason alone.
        if cell.status == "skipped" and not cell.flags and cell.reason.startswith("predicted"):
            cell.flags.append("predicted")
    return session


def read_session(folder: str | os.PathLike[str]) -> Session:
    """The session in `folder`, finished or not."""
    path = Path(folder)
    path = path if path.is_file() else path / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a session: it has no {FILE_NAME}")
    try:
        data = json.loads(path.read_bytes())
        if data["format"] == FORMAT and data["version"] == VERSION:
            return _session(data, path.resolve().parent.name)
        found = f"{data['format']} version {data['version']}"
    except (KeyError, TypeError):
        raise InputError(
            f"{path} is damaged or is not a session: it names no format and version"
        ) from None
    except (ValueError, RecursionError, OSError) as error:
        raise InputError(f"{path} is damaged or is not a session: {error}") from None
    raise InputError(f"{path} is {found}, but this linbench reads {FORMAT} version {VERSION}")


def write_session(session: Session, folder: Path) -> None:
    data = {"format": FORMAT, "version": VERSION} | asdict(session)
    del data["name"]
    # One cell a line keeps the file small and its differences readable.
    text = json.dumps(data, allow_nan=False).replace('{"dataset": ', '\n{"dataset": ')
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / FILE_NAME) as file:
        file.write(f"{text}\n".encode())
