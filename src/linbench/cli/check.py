"""`linbench check`: correct digits for each implementation and problem."""

import re
from pathlib import Path
from typing import Annotated

import typer

from linbench import InputError
from linbench.cli.terminal import notice


def command(
    backends: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Backends and peers to check. By default the device's backends, "
            "or none if there is a contender.",
        ),
    ] = None,
    solvers: Annotated[
        str | None, typer.Option(metavar="A,B", help="The backends' solvers to check; default all.")
    ] = None,
    contender: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py:FUNCTION",
            help="Your own function or estimator, in a file or a module. Repeatable.",
        ),
    ] = None,
    problems: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Only these problems, such as ordinary; or hard."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="T", help="The relative error to allow; default 1e-8."),
    ] = None,
    nist: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Add the NIST .dat files in this folder.")
    ] = None,
    generated: Annotated[
        bool, typer.Option("--built-in/--no-built-in", help="Whether to run the built-in problems.")
    ] = True,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The limit on one call; default 20, or 300 for a backend."
        ),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
) -> None:
    """Check backends, peers or your own function against exact answers."""
    from linbench.bench.check import summary
    from linbench.bench.check.suite import run_check
    from linbench.cli.render.check import paragraphs

    who = _names("--backends", backends), contender or [], _names("--solvers", solvers)
    chosen = _names("--problems", problems and re.sub(r"(?<=\w) (?=\w)", "-", problems))
    everyone = run_check(*who, nist, generated, device, timeout, notice, chosen, tolerance)
    print(*paragraphs(everyone, markdown), sep="\n\n")
    raise typer.Exit(1 if summary.failed(everyone) else 0)


def _names(option: str, text: str | None) -> list[str]:
    names = list(dict.fromkeys((text or "").replace(",", " ").split()))
    if text is not None and not names:
        raise InputError(f"{option} needs at least one name")
    return names
