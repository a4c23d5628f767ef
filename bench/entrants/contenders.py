"""A user's own `fit(X, y)`, named as FILE.py:FUNCTION."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from linbench.errors import InputError


class NotTheta(ValueError):
    """A function returned something that cannot be a theta."""


@dataclass(frozen=True)
class Contender:
    path: Path
    function: str
    name: str

    def load(self) -> Callable[..., Any]:
        """Run the user's file and return the function. Call this in a worker only."""
        # As for a script, the file can import its neighbours.
        sys.path.insert(0, str(self.path.parent))
        name = self.path.stem if self.path.stem not in sys.modules else f"_{self.path.stem}_"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)
        # Not by import, whose cached bytecode can miss an edit made within the same second.
        exec(compile(self.path.read_bytes(), self.path, "exec"), vars(module))
        function = getattr(module, self.function, None)
        if not callable(function):
            raise InputError(f"{self.path.name} has no function named {self.function!r}")
        return function


def parse(text: str) -> Contender:
    """The contender that `text` names. None of its code runs."""
    file, _, function = text.rpartition(":")
    if not file or not function.isidentifier():
        raise InputError(f"a contender is written FILE.py:FUNCTION, not {text!r}")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"the contender's file {file} does not exist")
    source = path.read_bytes()
    if function.encode() not in source and b"import *" not in source:
        raise InputError(f"{file} has no function named {function!r}")
    return Contender(path.resolve(), function, function)


def parse_all(texts: Iterable[str], taken: Iterable[str] = ()) -> list[Contender]:
    """Contenders with distinct names: the function's own, or FILE.FUNCTION where that clashes."""
    contenders = list(dict.fromkeys(map(parse, texts)))
    uses = Counter([*taken, *(contender.name for contender in contenders)])
    named = []
    for contender in contenders:
        name = contender.name
        if uses[name] > 1:
            name = f"{contender.path.stem}.{name}"
            uses[name] += 1
            name += f"-{uses[name]}" if uses[name] > 1 else ""
        named.append(replace(contender, name=name))
    return named


def as_theta(result: Any, features: int) -> np.ndarray:
    """A function's result as a float64 vector on the host, which waits for any device."""
    if hasattr(result, "detach"):
        result = result.detach().cpu()
    expected = f"theta is {features + 1} numbers, the intercept first"
    try:
        theta = np.asarray(result)
        if theta.dtype.kind not in "fiuO" or result is None:
            raise TypeError
        theta = theta.astype(np.float64)
    except (TypeError, ValueError):
        raise NotTheta(f"returned {type(result).__name__}, but {expected}") from None
    if theta.shape not in ((features + 1,), (features + 1, 1)):
        raise NotTheta(f"returned the shape {theta.shape}, but {expected}")
    return theta.ravel()
