"""The project's tasks. All but `wheel` share the pinned environment that dev.py keeps."""

import runpy
import tempfile
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
DEV = runpy.run_path(str(ROOT / "dev.py"))
IN_PARALLEL = "-q", "-n", "2", "--dist", "loadfile"
nox.options.sessions = ["lint", "types", "tests", "wheel"]


def python(session: nox.Session, *arguments: str, groups: tuple[str, ...] = ("test",)) -> None:
    DEV["set_up"](*groups)
    session.run(str(DEV["PYTHON"]), *arguments)


@nox.session(python=False)
def lint(session: nox.Session) -> None:
    """ruff, on all code."""
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")


@nox.session(python=False)
def types(session: nox.Session) -> None:
    """mypy, on the source."""
    python(session, "-m", "mypy")


@nox.session(python=False)
def tests(session: nox.Session) -> None:
    """All tests but the slowest. Those that need a GPU or Chromium skip without one."""
    python(session, "-m", "pytest", *(session.posargs or [*IN_PARALLEL, "-m", "not thorough"]))


@nox.session(python=False)
def thorough(session: nox.Session) -> None:
    """The slowest tests, most of which wait for a compiler."""
    python(session, "-m", "pytest", *IN_PARALLEL, "-m", "thorough")


@nox.session(python=False)
def gpu(session: nox.Session) -> None:
    """The tests, check, speed targets and sessions that need a GPU."""
    python(session, "tests/gpu", *session.posargs)


@nox.session(python=False)
def benchmarks(session: nox.Session) -> None:
    """The pytest-benchmark suite over backends and sizes."""
    python(session, "-m", "pytest", "tests/benchmarks", "--benchmark-enable", *session.posargs)


@nox.session(python=False)
def peers(session: nox.Session) -> None:
    """linbench beside every peer, written into docs/performance.md."""
    python(session, "tests/benchmarks/peers", *session.posargs, groups=("test", "peers"))


@nox.session(download_python="never")
def wheel(session: nox.Session) -> None:
    """Install from a wheel and from a git URL, with no extras, and run outside the checkout."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", str(ROOT))
        (built,) = Path(folder).glob("linbench-*.whl")
        session.install("--no-compile", "-c", str(DEV["CONSTRAINTS"]), str(built))
        session.run("python", str(ROOT / "tests" / "installed.py"), str(ROOT))
        if (ROOT / ".git").exists():
            session.install("--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
            session.run(
                "linbench", "run", "--backends=numpy", "--sizes=100x2", "--processes=1", silent=True
            )
