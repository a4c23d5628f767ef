"""Reading NIST's certified linear regressions (StRD) in their published format."""

import re
from pathlib import Path

import numpy as np

from linbench.bench.check.problem import KnownProblem
from linbench.errors import InputError

_PARAMETER = re.compile(r"^\s*B(\d+)\s+(\S+)\s+\S+\s*$", re.MULTILINE)
_DATA_HEADING = re.compile(r"^Data:\s+y\s+x.*$", re.MULTILINE)
_OBSERVATIONS = re.compile(r"(\d+) Observations")
_PARAMETERS = re.compile(r"(\d+) Parameters?")


def read_folder(folder: Path) -> list[KnownProblem]:
    if not folder.is_dir():
        raise InputError(f"--nist needs a folder, and {folder} is not one")
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".dat")
    if not paths:
        raise InputError(f"{folder} holds no .dat files, such as NIST's Norris.dat")
    return [read(path) for path in paths]


def read(path: Path) -> KnownProblem:
    try:
        return _parse(path.stem, path.read_text(encoding="latin-1"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as a NIST linear regression: {error}") from None


def _parse(name: str, text: str) -> KnownProblem:
    heading = _DATA_HEADING.search(text)
    certified = {int(index): float(value) for index, value in _PARAMETER.findall(text)}
    if heading is None or not certified:
        raise ValueError("it lacks the certified values (B0, B1, ...) or the line 'Data: y x'")
    lines = [line.split() for line in text[heading.end() :].splitlines() if line.strip()]
    _require_count(_OBSERVATIONS, text, len(lines), "observations")
    _require_count(_PARAMETERS, text, len(certified), "parameters")
    names = heading.group().split()[1:]
    if not lines or any(len(line) != len(names) for line in lines):
        raise ValueError(f"each row of data must hold {', '.join(names)}")
    data, theta = np.array(lines, np.float64), np.array(list(certified.values()))
    if not (np.isfinite(data).all() and np.isfinite(theta).all()):
        raise ValueError("it holds a number that is not finite")
    predictors, slopes = len(names) - 1, len(certified.keys() - {0})
    if not slopes or (predictors > 1 and slopes != predictors):
        raise ValueError(f"it certifies {slopes} slopes for {predictors} predictors")
    options: dict[str, int] = {} if 0 in certified else {"intercept": False}
    if slopes > predictors:
        options["degree"] = slopes
    return KnownProblem(
        f"NIST {name}", data[:, 1:], data[:, 0], f"NIST's {name}", options, certified=theta
    )


def _require_count(pattern: re.Pattern[str], text: str, found: int, what: str) -> None:
    """A file that was cut short would otherwise put the blame on every solver."""
    stated = pattern.search(text)
    if stated and int(stated[1]) != found:
        raise ValueError(f"it states {stated[1]} {what} but holds {found}")
