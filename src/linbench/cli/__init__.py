"""The command line. Each command is the function `command` in the module of its name."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from linbench import FitError, InputError
from linbench.cli.repeats import Command
from linbench.cli.terminal import notice

COMMANDS = ("run", "check", "report", "compare", "history", "fit", "predict", "backends", "compile")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"linbench {version('linbench')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Linear regression on many backends, verified and timed."""


def main() -> None:
    # Searching the libraries' objects for cycles, during imports and at exit, would otherwise
    # take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == sys.argv[1:2]] or COMMANDS:
        app.command(name, cls=Command)(import_module(f"linbench.cli.{name}").command)
    # JAX would otherwise take three quarters of a GPU's memory on first use.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if sys.argv[1:2] in (["fit"], ["predict"]):
        # OpenBLAS's threads would spin for 0.1 s after it loads, on cores that read the file.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if sys.argv[1:2] == ["compile"]:  # the cores are the compilers'
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        app(prog_name="linbench")
    except (InputError, FitError, OSError, MemoryError) as error:
        notice(f"error: {str(error) or 'out of memory'}")
        sys.exit(2 if isinstance(error, InputError) else 1)
