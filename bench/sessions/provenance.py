"""Which code a session ran, recorded so that nothing names the machine or its owner."""

import getpass
import hashlib
import json
import platform
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import linbench.backends
import linbench.bench
import linbench.model
from linbench.bench.entrants.peers import PEERS

_LIBRARIES = ("linbench", "numpy", "scipy", "numba", "jax", "torch", "triton", "dask")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.)\]/])~?(?:/[^/\s'"]+(?: [^/\s'"]+)?(?=/))+/""")
_ADDRESS = re.compile(r"\b\w+://[^\s'\"]+")
_LONGEST_REASON = 400


def versions(backends: list[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *(peer.package for peer in PEERS.values())):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    for entry in _plugins(backends):
        with suppress(Exception):  # a broken plug-in can raise anything, and its cells will say so
            found[entry.name] = str(entry.load().version())
    return found


def _plugins(names: list[str]) -> list[metadata.EntryPoint]:
    return [one for one in metadata.entry_points(group="linbench.backends") if one.name in names]


def commit() -> str | None:
    """linbench's own commit, if it runs from a checkout or was installed from a git URL."""
    source = Path(__file__).resolve()

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(source.parents[2]), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        git("ls-files", "--error-unmatch", str(source))
        edited = git("status", "--porcelain", "--", "backends", "bench", "src")
        return git("rev-parse", "HEAD") + ("-dirty" if edited else "")
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("linbench").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def hash_files(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def source_files(backends: list[str]) -> list[Path]:
    """The code that produces timings: ours, and that of other packages' backends in use."""
    packages = linbench.backends, linbench.model, linbench.bench
    files = [file for one in packages for file in sorted(Path(one.__path__[0]).rglob("*.py"))]
    for entry in _plugins(backends):
        # Finding a submodule would import its package, so the package is hashed whole.
        spec = find_spec(entry.module.partition(".")[0])
        if spec and spec.submodule_search_locations:
            files += sorted(Path(next(iter(spec.submodule_search_locations))).rglob("*.py"))
        elif spec and spec.origin:
            files.append(Path(spec.origin))
    return files


def scrub(message: str) -> str:
    """An error's text on one line, without folders, addresses, or the host's and user's names."""
    message = _ADDRESS.sub("<address>", " ".join(message.split()))
    if Path.home().name:
        message = re.sub(re.escape(str(Path.home())) + r"\b", "/home/~", message)
    message = _ABSOLUTE_PATH.sub("", message)
    private = {platform.node(): "<host>"}
    with suppress(KeyError, OSError):
        private[getpass.getuser()] = "<user>"
    for name, mask in private.items():
        if name not in ("", "root", "user", "linbench"):
            message = re.sub(rf"\b{re.escape(name)}\b", mask, message)
    return message if len(message) <= _LONGEST_REASON else message[:_LONGEST_REASON] + "…"
