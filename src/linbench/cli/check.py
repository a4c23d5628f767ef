"""`linbench check`: correct digits for each implementation and problem."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linbench import InputError
from linbench.cli.terminal import notice, printable

if TYPE_CHECKING:
    from linbench.bench.check.suite import Findings
    from linbench.bench.report.tables import TextTable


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
            help="Your own fit(X, y), which returns theta with the intercept first. Repeatable.",
        ),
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
    from linbench.backends.solvers.catalog import SOLVERS
    from linbench.bench.check import built_in, subjects, suite, summary
    from linbench.bench.check.nist import read_folder
    from linbench.bench.run.settings import require_device, require_known

    require_device(device)
    if not generated and not nist:
        raise InputError("--no-built-in leaves no problem to check: give --nist FOLDER")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    wanted = _names("--solvers", solvers) or sorted(SOLVERS, key=lambda name: name != "direct")
    require_known("solver", wanted, [*SOLVERS, "auto"])
    chosen = subjects.choose(_names("--backends", backends), contender or [], device)
    problems = (built_in.problems() if generated else []) + (read_folder(nist) if nist else [])
    _keep_compiled_code()
    notice(f"checking {', '.join(subject.name for subject in chosen)}")
    everyone = suite.run(chosen, problems, wanted, timeout, on_done=_announce)
    if not any(findings.outcomes or findings.faulty for findings in everyone):
        raise InputError("nothing could be checked, for the reasons above")
    print(*_report(everyone, wanted, markdown), sep="\n\n")
    raise typer.Exit(1 if summary.failed(everyone) else 0)


def _names(option: str, text: str | None) -> list[str]:
    names = list(dict.fromkeys((text or "").replace(",", " ").split()))
    if text is not None and not names:
        raise InputError(f"{option} needs at least one name")
    return names


def _keep_compiled_code() -> None:
    """JAX keeps nothing between runs unless told where, and compiling is most of its check."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(caches / "linbench" / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _announce(findings: "Findings") -> None:
    for note in findings.notes:
        notice(f"{findings.subject.name} {note}")
    if findings.outcomes:
        notice(f"checked {findings.subject.name}")


def _report(everyone: list["Findings"], solvers: list[str], as_markdown: bool) -> Iterator[str]:
    """The paragraphs of the output."""
    from linbench.bench.check import summary
    from linbench.bench.report import markdown

    tables = summary.tables(everyone, solvers)
    for table in tables:
        yield markdown.table(table, numbers=True) if as_markdown else "\n".join(_plain_table(table))
    if tables:
        yield summary.LEGEND
    for findings in everyone:
        if faults := list(map(printable, summary.faults(findings, everyone))):
            yield markdown.bullets(faults) if as_markdown else "- " + "\n- ".join(faults)
    yield (markdown.text if as_markdown else printable)(summary.conclusion(everyone))


def _plain_table(table: "TextTable") -> Iterator[str]:
    # Marks hang to the right of the numbers, whose decimal points then line up.
    rows = [[printable(row[0]), *map(_with_room_for_marks, row[1:])] for row in table.rows]
    rows.insert(0, [table.header[0], *(f"{printable(name)}  " for name in table.header[1:])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield " ".join([label.ljust(widths[0] + 1), *aligned]).rstrip()


def _with_room_for_marks(cell: str) -> str:
    return cell.ljust(len(cell.rstrip("p!")) + 2)
