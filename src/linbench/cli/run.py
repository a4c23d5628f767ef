"""`linbench run`: verify and time implementations."""

import shlex
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from linbench.backends.solvers.catalog import SOLVERS
from linbench.cli import table_options
from linbench.cli.terminal import notice

INTERRUPTED = 130
WHAT, DATA, TIMING = "What runs", "The data", "Timing"


def _option(panel: str, text: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(
        *flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def command(
    preset: Annotated[
        str | None,
        _option(WHAT, "quick (the default): gd on five backends. full: everything.", "NAME"),
    ] = None,
    backends: Annotated[
        list[str] | None,
        _option(WHAT, "Backends and peers, as `linbench backends` lists them, or none.", "A,B"),
    ] = None,
    contender: Annotated[
        list[str] | None,
        _option(WHAT, "Your own fit(X, y), returning theta. Repeatable.", "FILE.py:FUNCTION"),
    ] = None,
    solvers: Annotated[
        list[str] | None,
        _option(WHAT, f"{', '.join(SOLVERS)} or auto.", "A,B"),
    ] = None,
    modes: Annotated[
        list[str] | None, _option(WHAT, "epochs, converge, or both (the default).", "A,B")
    ] = None,
    dtype: Annotated[
        list[str] | None, _option(WHAT, "float64 (the default), float32, or both.", "A,B")
    ] = None,
    l1: Annotated[float | None, _option(WHAT, "The lasso penalty.")] = None,
    l2: Annotated[float | None, _option(WHAT, "The ridge penalty.")] = None,
    device: Annotated[
        str | None, _option(WHAT, "cuda or cuda:N adds GPU cells to the CPU's.", "DEVICE")
    ] = None,
    cpu: Annotated[
        bool | None,
        _option(WHAT, "Whether a GPU session has CPU cells too.", None, "--cpu/--no-cpu"),
    ] = None,
    threads: Annotated[
        list[str] | None, _option(WHAT, "Thread counts. All cores by default.", "N,M")
    ] = None,
    workers: Annotated[
        list[str] | None, _option(WHAT, "Sizes of dask's local cluster.", "N,M")
    ] = None,
    scheduler: Annotated[
        str | None, _option(WHAT, "Run dask on this existing cluster.", "ADDRESS")
    ] = None,
    sizes: Annotated[
        list[str] | None, _option(DATA, "Synthetic data, such as 1000x10,1e6x10.", "ROWSxFEATURES")
    ] = None,
    noise: Annotated[float | None, _option(DATA, "Its noise over its signal; 0.5.")] = None,
    condition: Annotated[float | None, _option(DATA, "Its condition number; 1.5.")] = None,
    seed: Annotated[int | None, _option(DATA, "Its seed; 0.")] = None,
    data: Annotated[str | None, _option(DATA, "A table of yours, or diabetes.", "FILE")] = None,
    target: Annotated[
        str | None, _option(DATA, "The column to predict; the last numeric one.", "COLUMN")
    ] = None,
    features: Annotated[
        str | None, _option(DATA, "The columns to use; the other numeric ones.", "A,B")
    ] = None,
    decimal: table_options.Decimal = None,
    thousands: table_options.Thousands = None,
    separator: table_options.Separator = None,
    header: table_options.Header = None,
    sheet: table_options.Sheet = None,
    processes: Annotated[
        int | None, _option(TIMING, "Fresh processes for each cell; 2 to 10, as time allows.", "N")
    ] = None,
    timeout: Annotated[
        float | None, _option(TIMING, "The hard limit on one call; 60.", "SECONDS")
    ] = None,
    python_limit: Annotated[
        float | None,
        _option(
            TIMING, "Skip pure Python if a call would take longer; 3, or 20 with --data.", "SECONDS"
        ),
    ] = None,
    budget: Annotated[
        float | None, _option(TIMING, "Time to spend, where the ranking is least sure.", "SECONDS")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML; options override them.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default a new folder in results/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the session in --out, or the latest one.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
) -> None:
    """Verify and time implementations of linear regression."""
    given = dict(locals())
    for name in ("config", "out", "resume", "report", "contender"):
        del given[name]
    given = {k: ",".join(v) if isinstance(v, list) else v for k, v in given.items()}
    given |= {"contenders": contender, "features": table_options.names(features)}

    from linbench.bench.run.session import Interrupted, run_session
    from linbench.bench.run.settings import read_toml
    from linbench.cli.render.session import print_session
    from linbench.cli.render.session_progress import progress

    settings = read_toml(config) if config else {}
    settings |= {name: value for name, value in given.items() if value is not None}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress() as show:
            session, folder = run_session(settings, out, resume, notice, show)
    except Interrupted as error:
        notice(str(error))
        raise typer.Exit(INTERRUPTED) from None
    print_session(session)
    notice(f"session: {folder}")
    if report:
        _write_report(folder)
    raise typer.Exit(0 if session.ok else 1)


def _write_report(folder: Path) -> None:
    from linbench.bench.report import write_report
    from linbench.bench.sessions.folder import REPORT_NAME

    try:
        write_report([folder], folder / REPORT_NAME)
        notice(f"report: {folder / REPORT_NAME}")
    except ImportError as error:
        remedy = f"linbench report {shlex.quote(str(folder))}"
        notice(f"no report: {error}; with that installed, run: {remedy}")
