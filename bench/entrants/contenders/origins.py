"""The libraries and the commit that a contender ran with."""

import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from linbench.bench.entrants.user_code import is_users


def versions(modules: Iterable[str]) -> dict[str, str]:
    """Of the installed packages whose top-level modules these are."""
    owners = metadata.packages_distributions()
    packages = {package for module in modules for package in owners.get(module, ())}
    return {package: metadata.version(package) for package in sorted(packages, key=str.lower)}


def commit(file: Path | None) -> str | None:
    """With `-dirty` if a tracked file was edited, or if this one was never added."""
    if file is None or not is_users(str(file)):
        return None

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(file.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        head = git("rev-parse", "HEAD")
        tracked = git("ls-files", "--", f":(literal){file.name}")
        edited = git("status", "--porcelain", "--untracked-files=no")
    except (OSError, subprocess.CalledProcessError):
        return None
    return head if tracked and not edited else f"{head}-dirty"
