"""`linbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from linbench.cli.outputs import check_outputs
from linbench.cli.terminal import notice, printable
from linbench.errors import InputError


def command(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Sessions; several are overlaid.")
    ],
    out: Annotated[
        list[Path] | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .html, .md, .csv, .json, .svg or .png file; may be repeated. By default, "
            "report.html in the session's folder, or overlay.html here for several.",
        ),
    ] = None,
    solver: Annotated[str | None, typer.Option(help="The solver that a picture shows.")] = None,
    dtype: Annotated[str | None, typer.Option(help="The dtype that a picture shows.")] = None,
    section: Annotated[
        str | None, typer.Option(help="The one section that a picture shows, such as time.")
    ] = None,
    tables: Annotated[bool, typer.Option("--tables", help="Print every ranking in full.")] = False,
) -> None:
    """Say which backend to use, and write the report of one session or an overlay of several."""
    from linbench.bench.report.exports import check_destination, export
    from linbench.bench.report.overlay import read_sessions
    from linbench.cli.render.session import print_session

    sessions = read_sessions(folders)
    home = folders[0] if folders[0].is_dir() else folders[0].parent
    paths = out or [home / "report.html" if len(folders) == 1 else Path("overlay.html")]
    for path in paths:
        check_destination(path)
        check_outputs({"--out": path}, folders)
    pictures = any(path.suffix.lower() in (".svg", ".png") for path in paths)
    if (solver or dtype or section) and not pictures:
        raise InputError("--solver, --dtype and --section are for pictures: add --out FILE.png")
    for session in sessions:
        if len(sessions) > 1:
            print("\n" * (session is not sessions[0]) + printable(f"{session.name}:"))
        print_session(session, tables)
    for path in paths:
        try:
            export(sessions, path, solver=solver, dtype=dtype, section=section)
        except ImportError as error:
            remedy = "pip install altair vl-convert-python jinja2"
            raise InputError(f"charts need a library that is missing ({error}): {remedy}") from None
        notice(f"wrote {path}")
