"""A revision's files, set aside, and a worker that imports them in place of the working tree's.

Changing the contender's path is not enough. An editable install, PYTHONPATH or an edit of sys.path
would still lead to the working tree, and the two sides would run the same code.
"""

import filecmp
import gc
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import FunctionType
from typing import Any
from urllib.parse import unquote, urlparse

import psutil

# Of linbench itself, only these are ever timed. The rest must stay as the parent has it.
_TIMED_PARTS = ("backends", "model")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_loaded_before_entering: set[str] = set()


@dataclass(frozen=True)
class Checkout:
    root: Path  # the working tree
    folder: Path
    revision: str
    copies: frozenset[str] = frozenset()  # packages installed from the tree, and not editable

    def moved(self, path: str | Path) -> Path | None:
        """Where the revision would have this part of the working tree; None for any other path."""
        path = Path(path).resolve()
        if not path.is_relative_to(self.root) or path.is_relative_to(self.folder):
            return None
        inside, prefix = path.relative_to(self.root), Path(sys.prefix).resolve()
        in_environment = self.root in prefix.parents and path.is_relative_to(prefix)
        if in_environment or _PACKAGE_FOLDERS & {*inside.parts}:
            return None
        return self.folder / inside

    def moved_all(self, paths: Any) -> list[str]:
        return [str(self.moved(path) or path) for path in paths]

    # The rest runs in a worker only.

    def enter(self) -> None:
        _loaded_before_entering.update(_code_files())
        sys.path[:] = self.moved_all(sys.path)
        if inherited := os.environ.get("PYTHONPATH"):  # for any process that it starts
            os.environ["PYTHONPATH"] = os.pathsep.join(self.moved_all(inherited.split(os.pathsep)))
        for name, file in _imported().items():
            if not _is_harness(name) and self.moved(file):
                del sys.modules[name]
        if here := self.moved(Path.cwd()):
            here.mkdir(parents=True, exist_ok=True)
            os.chdir(here)
        sys.meta_path.insert(0, self)

    def is_used(self) -> bool:
        return any(Path(file).is_relative_to(self.folder) for file in _imported().values())

    def stray(self) -> str:
        """Code of the working tree's, unlike the revision's, that it loaded by a full path."""
        for file in sorted(_code_files() - _loaded_before_entering):
            ours = os.path.isabs(file) and os.path.isfile(file) and self.moved(file)
            if ours and not (ours.is_file() and filecmp.cmp(file, ours, shallow=False)):
                return str(ours.relative_to(self.folder))
        return ""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        if spec is None or _is_harness(name):
            return spec
        if not spec.has_location:
            if spec.submodule_search_locations:  # a namespace package
                spec.submodule_search_locations = self.moved_all(spec.submodule_search_locations)
            return spec
        origin = Path(str(spec.origin))
        if file := self.moved(origin):
            return self._counterpart(spec, file)
        if name in self.copies and not origin.is_relative_to(self.folder):
            raise ImportError(
                f"{name} is installed as a copy, which no revision changes: use pip install -e"
            )
        return spec

    def _counterpart(self, spec: ModuleSpec, file: Path) -> ModuleSpec | None:
        if file.is_file():
            return spec_from_file_location(spec.name, file)
        # It may have been a module where it is now a package, or the other way round.
        beside = file.parents[1] if spec.submodule_search_locations else file.parent
        if (found := PathFinder.find_spec(spec.name, [str(beside)])) and found.has_location:
            return found
        raise ModuleNotFoundError(
            f"{self.revision} has no {file.relative_to(self.folder)}; "
            "if a build makes that file, give --build",
            name=spec.name,
        )


def installed_copies(root: Path) -> frozenset[str]:
    """The top-level modules that `pip install` copied, from this tree or from a release of it."""
    packages = set()
    for package in metadata.distributions():
        with suppress(ValueError, KeyError):
            origin = json.loads(package.read_text("direct_url.json") or "")
            url, editable = urlparse(origin["url"]), origin.get("dir_info", {}).get("editable")
            source = Path(unquote(url.path)).resolve()
            if url.scheme == "file" and not editable and source.is_relative_to(root):
                packages.add(package.name)
    builds = (root / "pyproject.toml").exists() or (root / "setup.py").exists()
    places = (root, root / "src") if builds else ()
    own = {file.parent.name for place in places for file in place.glob("*/__init__.py")}
    owners = metadata.packages_distributions() if packages or own else {}
    return frozenset(one for one, names in owners.items() if one in own or packages & {*names})


def _code_files() -> set[str]:
    """Those of live functions, which need be in no module, and of compiled libraries."""
    functions = (one for one in gc.get_objects() if type(one) is FunctionType)
    files = {one.__code__.co_filename for one in functions if not _is_harness(str(one.__module__))}
    mapped: list[Any] = getattr(psutil.Process(), "memory_maps", list)()  # macOS has none
    return files | {one.path for one in mapped if ".so" in Path(one.path).suffixes}


def _imported() -> dict[str, str]:
    # Not by getattr, which lazy modules answer by importing.
    files = {
        name: getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
    }
    return {name: file for name, file in files.items() if isinstance(file, str)}


def _is_harness(module: str) -> bool:
    package, part, *_ = [*module.split("."), ""]
    return package == "linbench" and part not in _TIMED_PARTS
