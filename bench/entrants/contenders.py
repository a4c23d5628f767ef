"""A user's own `fit(X, y)`, named as FILE.py:FUNCTION."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from linbench.bench.entrants.base import Entrant
from linbench.bench.sessions.provenance import hash_files
from linbench.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Contender(Entrant):
    path: Path
    attribute: str  # the function's name in its file

    kind = "contender"
    users_code = True

    def fingerprints(self) -> dict[str, str]:
        return {f"contender {self.name}": hash_files([self.path])}

    @cached_property
    def function(self) -> Callable[..., Any]:
        # As for a script, the file can import its neighbours.
        sys.path.insert(0, str(self.path.parent))
        name = self.path.stem if self.path.stem not in sys.modules else f"_{self.path.stem}_"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)
        # Not by import, whose cached bytecode can miss an edit made within the same second.
        exec(compile(self.path.read_bytes(), self.path, "exec"), vars(module))
        function = getattr(module, self.attribute, None)
        if not callable(function):
            raise InputError(f"{self.path.name} has no function named {self.attribute!r}")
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
    return Contender(function, path=path.resolve(), attribute=function)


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
