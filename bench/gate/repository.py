"""Reading a git repository. Nothing here writes to its working tree, index or references."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from linbench.errors import InputError

# With any of these, git would use or leave files in the repository even for another index.
_APART = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
)
# With these, git would take any folder for the top of the working tree.
_SET_IN_HOOKS = ("GIT_DIR", "GIT_WORK_TREE")
_SUBMODULE_MODE = "160000"
SHORT = 7


class Commit(NamedTuple):
    id: str
    subject: str

    @property
    def short(self) -> str:
        return self.id[:SHORT]


def _git(folder: Path, *arguments: str, index: str | None = None) -> str:
    settings = [word for setting in _APART for word in ("-c", setting)]
    command = ["git", "--no-optional-locks", *settings, "-C", str(folder), *arguments]
    env = {name: value for name, value in os.environ.items() if name not in _SET_IN_HOOKS}
    env |= {"GIT_INDEX_FILE": index} if index else {}
    try:
        done = subprocess.run(command, capture_output=True, env=env, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InputError("comparing revisions needs git, which is not installed") from None
    if done.returncode:
        raise InputError(f"git: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def holding(cls, files: list[Path]) -> Self:
        """That of the first of these files to be in one, or else that of the current folder."""
        for folder in (*(file.parent for file in files), Path.cwd()):
            try:
                return cls(Path(_git(folder, "rev-parse", "--show-toplevel")).resolve())
            except InputError as error:
                refusal = error
        raise refusal

    def commit(self, revision: str) -> Commit:
        try:
            found = self._run("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            (commit,) = self._log("-1", found)
        except (InputError, ValueError):
            shallow = self._run("rev-parse", "--is-shallow-repository") == "true"
            advice = "; this clone is shallow, so fetch more of it" if shallow else ""
            raise InputError(f"{self.root.name} has no commit {revision!r}{advice}") from None
        return commit

    def commits(self, span: str) -> list[Commit]:
        """FIRST, and then LAST's first parents since, oldest first. A merge is one commit."""
        first, dots, last = span.partition("..")
        if not dots or not first or last.startswith("."):
            raise InputError(f"commits are written FIRST..LAST, such as v1.0..HEAD, not {span!r}")
        start, end = self.commit(first), self.commit(last or "HEAD")
        later = self._log("--first-parent", "--reverse", f"{start.id}..{end.id}")
        if not later or self._log("-1", f"{end.id}..{start.id}"):
            raise InputError(f"{first} does not come before {last or 'HEAD'}")
        return [start, *later]

    def check_out(self, commit: str, into: Path) -> None:
        """Write the commit's files, and those of its submodules that are present, in `into`."""
        into.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="linbench-") as scratch:
            index = os.path.join(scratch, "index")
            _git(self.root, "read-tree", commit, index=index)
            _git(self.root, "checkout-index", "--all", f"--prefix={into}/", index=index)
        for entry in self._run("ls-tree", "-r", "-z", commit).split("\0"):
            about, _, path = entry.partition("\t")
            if about.startswith(_SUBMODULE_MODE) and (self.root / path / ".git").exists():
                Repository(self.root / path).check_out(about.split()[-1], into / path)

    def _log(self, *arguments: str) -> list[Commit]:
        lines = self._run("log", "--no-show-signature", "--format=%H %s", *arguments, "--")
        return [Commit(*line.split(" ", 1)) for line in lines.split("\n") if line]

    def _run(self, *arguments: str) -> str:
        return _git(self.root, *arguments)
