"""What a session measures: presets, validation, and the TOML form."""

import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from linbench.backends.solvers.catalog import SOLVERS
from linbench.bench.entrants import contenders, lookup
from linbench.bench.run.datasets import SYNTHETIC
from linbench.bench.run.kinds import KINDS
from linbench.bench.sessions.machine import usable_cores
from linbench.bench.sessions.record import DEFAULT_SOLVER, DTYPES, MODES
from linbench.errors import InputError

FILE_NAME = "session.toml"
BUNDLED = "diabetes"
CPU_BACKENDS = ["python", "numpy", "numba-loops", "numba", "jax", "torch"]
_QUICK_SIZES = ["100x10", "1000x10", "10000x10", "100000x10", "1000000x10", "10000x2", "10000x100"]
_FULL_SIZES = [*_QUICK_SIZES, "10000x300"]
_WILDEST_DATA = 1e16  # beyond this, float64 keeps nothing of the signal


@dataclass
class SessionSettings:
    preset: str = "quick"
    backends: list[str] = field(default_factory=CPU_BACKENDS.copy)
    contenders: list[Any] = field(default_factory=list)  # texts, or from Python, Contenders
    solvers: list[str] = field(default_factory=lambda: [DEFAULT_SOLVER])
    modes: list[str] = field(default_factory=lambda: list(MODES))
    dtype: list[str] = field(default_factory=lambda: ["float64"])
    sizes: list[str] = field(default_factory=list)
    kinds: list[str] | None = None
    noise: float = 0.5
    condition: float = 1.5
    seed: int = 0
    data: str | None = None
    target: str | None = None
    features: list[str] | None = None
    decimal: str | None = None
    thousands: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    l1: float = 0.0
    l2: float = 0.0
    tolerance: float | None = None
    device: str = "cpu"
    cpu: bool = True
    threads: list[int] = field(default_factory=lambda: [usable_cores()])
    workers: list[int] = field(default_factory=lambda: [usable_cores()])
    scheduler: str | None = None
    processes: int | None = None
    timeout: float = 60.0
    python_limit: float = 3.0
    budget: float | None = None

    def shareable(self, folder: Path) -> dict[str, Any]:
        """The settings as a session in `folder` stores them: no address, and no absolute path."""
        texts = [one if isinstance(one, str) else one.text for one in self.contenders]
        values = asdict(replace(self, contenders=texts))
        values = _with_paths(values, lambda path: _relative(path, folder))
        return {k: v for k, v in values.items() if v is not None and k != "scheduler"}


def parse_size(text: str) -> tuple[int, int]:
    """Rows and features from `1000x10` or `1e6x10`."""
    try:
        rows, features = map(float, re.split("[xX×]", text))
        if all(count >= 1 and count.is_integer() for count in (rows, features)):
            return int(rows), int(features)
    except ValueError:
        pass
    raise InputError(
        f"sizes: {text!r} is not ROWSxFEATURES in whole numbers from 1, such as 1000x10 or 1e6x10 "
        "(a comma separates two sizes)"
    )


def resolve(given: dict[str, Any]) -> SessionSettings:
    """Checked settings: `given`, with the rest from its preset."""
    hints = get_type_hints(SessionSettings)
    require_known("setting", list(given), list(hints))
    given = {name: _typed(name, value, hints[name]) for name, value in given.items()}
    settings = SessionSettings(**_preset(given) | given)
    sizes = map(parse_size, settings.sizes)
    settings.sizes = list(dict.fromkeys(f"{rows}x{features}" for rows, features in sizes))
    settings.backends = [name for name in settings.backends if name != "none"]
    settings.solvers = _with_all(settings.solvers, SOLVERS)
    settings.kinds = settings.kinds and _with_all(settings.kinds, KINDS)
    _check_names(settings)
    _check_numbers(settings)
    _check_combinations(settings)
    return settings


def _with_all(names: list[str], every: Iterable[str]) -> list[str]:
    if "all" not in names:
        return names
    return [name for name in dict.fromkeys([*every, *names]) if name != "all"]


def with_config(config: str | os.PathLike[str] | None, given: dict[str, Any]) -> dict[str, Any]:
    """The settings in a TOML file, if there is one, under those given that are not None."""
    stored = read_toml(Path(config)) if config else {}
    return stored | {name: value for name, value in given.items() if value is not None}


def read_toml(path: Path) -> dict[str, Any]:
    """The settings in a TOML file, whose paths are relative to that file."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as TOML: {error}") from None
    return located({name.replace("-", "_"): value for name, value in values.items()}, path.parent)


def located(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`values` with its paths taken as relative to `folder`."""
    hints = get_type_hints(SessionSettings)
    paths = {k: _typed(k, values[k], hints[k]) for k in ("data", "contenders") if k in values}
    return _with_paths(values | paths, lambda path: str(folder / os.path.expanduser(path)))


def as_toml(values: dict[str, Any]) -> str:
    # JSON's strings, numbers and lists are TOML's too.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
    return "\n".join([f"# To run this again: linbench run --config {FILE_NAME}", *lines, ""])


def _preset(given: dict[str, Any]) -> dict[str, Any]:
    full = given.get("preset") == "full"
    values: dict[str, Any] = {"backends": CPU_BACKENDS.copy()}
    if given.get("device", "cpu") != "cpu":
        values["backends"].append("triton")
    if "workers" in given or "scheduler" in given:
        values["backends"].append("dask")
    if full:
        values["backends"] = lookup.names()
        values |= {"solvers": list(SOLVERS), "dtype": list(DTYPES)}
        values["workers"] = sorted({1, usable_cores()})
    if "data" in given:
        values["python_limit"] = 20.0
    else:
        values["sizes"] = _FULL_SIZES if full else _QUICK_SIZES
        if full and "sizes" not in given:
            values["data"] = BUNDLED
        elif "sizes" not in given:
            values["python_limit"] = 1.0
    return values


def _typed(name: str, value: Any, kind: Any) -> Any:
    """`value` as `kind`. A list may also be one item, or text with commas."""
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind is Any:
        return value if isinstance(value, str) else contenders.parse_all([value])[0]
    if get_origin(kind) is list:
        items = value if isinstance(value, list | tuple | range) else [value]
        if isinstance(value, str) and name != "contenders":
            items = [item.strip() for item in value.split(",") if item.strip()]
        return list(dict.fromkeys(_typed(name, item, get_args(kind)[0]) for item in items))
    if kind is int and isinstance(value, str) and value.isdecimal():
        return int(value)
    if kind is float and type(value) is int:
        return float(str(value))  # infinity, where `float` of the number would raise
    if type(value) is kind:
        return value
    expected = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
    raise InputError(f"{name} must be {expected[kind]}, not {value!r}")


def require_known(what: str, names: list[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            close = "".join(f" (did you mean {one}?)" for one in get_close_matches(name, known, 1))
            raise InputError(f"unknown {what} {name!r}{close}; choose from {', '.join(known)}")


def require_device(name: str) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}; choose from cpu, cuda, cuda:N")


def require_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance is a relative error between 0 and 1, not {tolerance:g}")


def _check_names(settings: SessionSettings) -> None:
    require_known("preset", [settings.preset], ["quick", "full"])
    require_known("backend", settings.backends, lookup.names())
    require_known("solver", settings.solvers, [*SOLVERS, "auto"])
    require_known("kind", settings.kinds or [], [SYNTHETIC, *KINDS])
    require_known("mode", settings.modes, MODES)
    require_known("dtype", settings.dtype, DTYPES)
    require_device(settings.device)
    for name in ("solvers", "kinds", "modes", "dtype", "threads", "workers"):
        if getattr(settings, name) == []:
            raise InputError(f"{name} is empty")


def _check_numbers(settings: SessionSettings) -> None:
    least = dict.fromkeys(["noise", "seed", "l1", "l2", "python_limit"], 0.0)
    least |= dict.fromkeys(["condition", "threads", "workers", "processes"], 1.0)
    least |= dict.fromkeys(["timeout", "budget"], 0.001)
    for name, bound in least.items():
        value = getattr(settings, name)
        for number in value if isinstance(value, list) else [value]:
            if number is not None and not bound <= number < math.inf:
                raise InputError(f"{name} must be finite and at least {bound:g}, not {number}")
    require_tolerance(settings.tolerance)
    if max(settings.noise, settings.condition) > _WILDEST_DATA:
        raise InputError(f"noise and condition can be at most {_WILDEST_DATA:g}")
    most = 4 * usable_cores()
    if max(settings.threads + settings.workers) > most:
        raise InputError(f"threads and workers can be at most {most}, four for each core here")


def _check_combinations(settings: SessionSettings) -> None:
    if not settings.backends and not settings.contenders:
        raise InputError("there is nothing to run: name a backend or a contender")
    if not settings.sizes and not settings.data:
        raise InputError("there is no data to run on: give --sizes or --data")
    if settings.kinds and not settings.sizes:
        raise InputError("--kinds is for made-up data: give --sizes too")
    shaped = SYNTHETIC in (settings.kinds or [SYNTHETIC])
    if not shaped and settings.condition != SessionSettings.condition:
        raise InputError(f"--condition applies to the kind {SYNTHETIC} alone: add it to --kinds")
    if (settings.target or settings.features) and settings.data in (None, BUNDLED):
        raise InputError("--target and --features name columns of a file: give --data FILE")
    if not settings.cpu and settings.device == "cpu":
        raise InputError("--no-cpu leaves nothing to run: give --device cuda")


def _with_paths(values: dict[str, Any], change: Any) -> dict[str, Any]:
    values = dict(values)
    if values.get("data") not in (None, BUNDLED, "-"):
        values["data"] = change(values["data"])
    if "contenders" in values:
        parts = map(contenders.split_file, values["contenders"])
        values["contenders"] = [(change(file) if file else "") + rest for file, rest in parts]
    return values


def _relative(path: str, folder: Path) -> str:
    """The way from `folder` to a file of the same project; of any other file, only its name."""
    file, folder = Path(path).expanduser().resolve(), folder.resolve()
    shared = Path(os.path.commonpath([file, folder]))
    # A way through the root, /home or /tmp would spell out where things are on this machine.
    nearby = len(shared.parts) > 2 or folder.is_relative_to(Path.cwd())
    if nearby and shared not in (Path(shared.anchor), *Path.home().parents):
        return os.path.relpath(file, folder)
    return file.name
