"""The entrant that stands for a user's function or estimator."""

import ast
import hashlib
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from linbench.bench.diagnosis.descent import METHODS
from linbench.bench.entrants.base import Abilities, Answer, Entrant, Provenance, as_theta
from linbench.bench.entrants.contenders import origins
from linbench.bench.entrants.contenders.calling import SCHEDULE, Caller, caller_of
from linbench.bench.entrants.contenders.results import finished
from linbench.bench.sessions.provenance import hash_files
from linbench.bench.sessions.record import OWN
from linbench.errors import InputError

FROM_PYTHON = "<from Python> "


@dataclass(frozen=True, kw_only=True)
class Contender(Entrant):
    """It comes from one of `path`, `module` and `pickled`."""

    attribute: str  # its name there
    path: Path | None = None
    module: str | None = None
    pickled: bytes | None = field(default=None, repr=False)
    defined_in: Path | None = None  # the file of a pickled object
    folders: tuple[str, ...] = ()  # searched first for its module and its imports
    parameters: tuple[tuple[str, str], ...] = ()  # names, and values as literals

    kind = "contender"
    users_code = True

    @property
    def call(self) -> str:
        listed = ", ".join(f"{name}={literal}" for name, literal in self.parameters)
        return f"{self.attribute}({listed})" if listed else self.attribute

    @property
    def text(self) -> str:
        """How a session stores it. That of a Python object is only a label."""
        return (
            FROM_PYTHON + self.name if self.pickled else f"{self.path or self.module}:{self.call}"
        )

    @property
    def source(self) -> Path | None:
        """The file that holds it, whatever its form."""
        spec = find_module(self.module, self.folders) if self.module else None
        if spec and spec.has_location and spec.origin:
            return Path(spec.origin)
        return self.path or self.defined_in

    def fingerprints(self) -> dict[str, str]:
        if self.pickled:
            digest = hashlib.sha256(self.pickled).hexdigest()[:16]
        else:
            digest = hash_files(filter(None, [self.source]))
        return {f"contender {self.name}": digest}

    # The rest runs in its worker only.

    @cached_property
    def _harness_modules(self) -> frozenset[str]:
        return frozenset(sys.modules)

    @cached_property
    def function(self) -> Any:
        _ = self._harness_modules
        # As for a script, a file can import its neighbours.
        beside = [str(self.path.parent)] if self.path else []
        sys.path[:] = dict.fromkeys([*beside, *self.folders, *sys.path])
        if self.pickled:
            return pickle.loads(self.pickled)
        module = _run_file(self.path) if self.path else import_module(str(self.module))
        try:
            found = attrgetter(self.attribute)(module)
        except AttributeError:
            found = None
        if not callable(found) and not hasattr(found, "fit"):
            home = self.path.name if self.path else self.module
            raise InputError(f"{home} has no function named {self.attribute!r}")
        return found

    @cached_property
    def caller(self) -> Caller:
        given = {name: ast.literal_eval(literal) for name, literal in self.parameters}
        return caller_of(self.function, self.attribute, given)

    @property
    def schedule(self) -> dict[str, Any]:
        """Its own `epochs` and `learning_rate`: those that it has without being told."""
        return self.caller.schedule

    def load(self) -> Abilities:
        abilities, caller = super().load(), self.caller
        return abilities._replace(
            solvers=[OWN, *METHODS] if caller.iterative else [OWN],
            iterative=caller.iterative,
            needs=tuple(
                name for name in SCHEDULE if caller.iterative and name not in self.schedule
            ),
            penalties=caller.penalties,
            sets_up=caller.setup is not None,
        )

    def fit(self, X: Any, y: Any, options: dict[str, Any]) -> Answer:
        features, answer = X.shape[1], self.prepare(X, y, options)()
        return answer._replace(theta=as_theta(answer.theta, features))

    def prepare(self, X: Any, y: Any, options: dict[str, Any]) -> Callable[[], Answer]:
        caller = self.caller
        offered: dict[str, Any] = {"l1": self.l1, "l2": self.l2} | options
        names = caller.penalties + (SCHEDULE if caller.iterative else ())
        keywords = {name: offered[name] for name in names if name in offered}
        # A view, as the call may reshape X.
        call, rows, epochs = caller.ready(X, y, keywords), X[:], keywords.get("epochs")
        return lambda: Answer(finished(call(), rows), epochs)

    def provenance(self) -> Provenance:
        imported = sys.modules.keys() - self._harness_modules
        return Provenance(origins.versions({"numpy", *imported}), origins.commit(self.source))


def find_module(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Unlike importlib's own search, this runs no package on the way."""
    first, *rest = name.split(".")
    spec = PathFinder.find_spec(first, list(folders))
    if not spec or not spec.has_location:  # a plain folder gives way to an installed package
        try:
            spec = find_spec(first) or spec
        except ValueError:  # such as __main__
            return None
    for part in rest:
        inside = list(spec.submodule_search_locations or []) if spec else []
        spec = PathFinder.find_spec(part, inside)
    return spec


def _run_file(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"_{path.stem}_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Not by import, whose cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
