"""Sets up `.venv` with nothing but Python, then runs linbench or its tests in it.

python dev.py run [OPTIONS]    any linbench command: run, check, fit, ...
python dev.py test             lint, types, tests and the installed wheel
python dev.py nox -s peers     any nox session
"""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / "bin" / "python"
CONSTRAINTS = ROOT / "constraints.txt"


def set_up(*groups: str) -> None:
    """Install the package, its CPU extras and these dependency groups, unless that is done."""
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    digest = hashlib.sha256(project.encode() + CONSTRAINTS.read_bytes()).hexdigest()[:12]
    stamps = [ENVIRONMENT / f"installed-{name}-{digest}" for name in ("package", *groups)]
    if all(stamp.exists() for stamp in stamps):
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    extras = [one for name in groups for one in tomllib.loads(project)["dependency-groups"][name]]
    print("Installing into .venv; the first time, this takes a few minutes.", file=sys.stderr)
    install = ["install", "--quiet", "--disable-pip-version-check", "-c", CONSTRAINTS.name]
    install.append("--no-compile")  # most of PyTorch is never imported
    subprocess.run([PYTHON, "-m", "pip", *install, "-e", ".[all]", *extras], check=True, cwd=ROOT)
    for stamp in stamps:
        stamp.touch()


def main(command: str = "", *options: str) -> None:
    if not command:
        sys.exit(__doc__)
    try:
        set_up(*(["test"] if command in ("test", "nox") else []))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; pip's message is above.")
    if command in ("test", "nox"):
        arguments = ["nox", "--noxfile", str(ROOT / "noxfile.py"), *options]
    else:
        arguments = ["linbench", command, *options]
    os.execv(PYTHON, [str(PYTHON), "-m", *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
