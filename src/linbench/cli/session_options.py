"""The options that say what a session measures, shared by the commands that run one."""

# ruff: noqa: B008  Typer reads an option from its parameter's default.

import signal
from collections.abc import Callable
from functools import partial, wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from linbench.backends.solvers.catalog import SOLVERS
from linbench.cli import table_options
from linbench.cli.terminal import notice

INTERRUPTED = 130
# None leaves a setting to --config, or else to the preset.
Text = str | None
Number = float | None
Whole = int | None
Threshold = Annotated[
    float, typer.Option(metavar="RATIO", help="The smallest slowdown that fails.")
]
AsMarkdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown for a pull request.")]
Build = Annotated[
    str | None,
    typer.Option(metavar="COMMAND", help="A shell command to run first in a revision's files."),
]


def _option(panel: str | None, text: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(
        None, *flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_what, _data, _timing = (partial(_option, panel) for panel in ("What runs", "The data", "Timing"))


def _given(
    preset: Text = _what(
        "quick (the default): gd on the CPU's backends. full: every solver and peer.", "NAME"
    ),
    backends: Text = _what(
        "Backends and peers, as `linbench backends` lists them, or none.", "A,B"
    ),
    contender: list[str] | None = _what(
        "Your own function or estimator, in a file or a module. Repeatable.", "FILE.py:FUNCTION"
    ),
    solvers: Text = _what(f"{', '.join(SOLVERS)}, auto or all.", "A,B"),
    modes: Text = _what("epochs, converge, or both (the default).", "A,B"),
    dtype: Text = _what("float64 (the default), float32, or both.", "A,B"),
    l1: Number = _what("The lasso penalty."),
    l2: Number = _what("The ridge penalty."),
    tolerance: Number = _what(
        "The relative error at which whole fits are ranked; 1e-8, or 1e-3 in float32.", "T"
    ),
    device: Text = _what("cuda or cuda:N adds GPU cells to the CPU's.", "DEVICE"),
    cpu: bool | None = _what("Whether a GPU session has CPU cells too.", None, "--cpu/--no-cpu"),
    threads: Text = _what("Thread counts. All cores by default.", "N,M"),
    workers: Text = _what("Sizes of dask's local cluster.", "N,M"),
    scheduler: Text = _what("Run dask on this existing cluster.", "ADDRESS"),
    sizes: list[str] | None = _data("Synthetic data, such as 1000x10,1e6x10.", "ROWSxFEATURES"),
    kinds: Text = _data(
        "Its columns: synthetic (the default), independent, correlated, log-normal, one-hot, "
        "full-one-hot, powers, mixed, or all.",
        "A,B",
    ),
    noise: Number = _data("Its noise over its signal; 0.5."),
    condition: Number = _data("Its condition number; 1.5."),
    seed: Whole = _data("Its seed; 0."),
    data: Text = _data("A table of yours, or diabetes.", "FILE"),
    target: Text = _data("The column to predict; the last numeric one.", "COLUMN"),
    features: Text = _data("The columns to use; the other numeric ones.", "A,B"),
    decimal: table_options.Decimal = None,
    thousands: table_options.Thousands = None,
    separator: table_options.Separator = None,
    header: table_options.Header = None,
    sheet: table_options.Sheet = None,
    processes: Whole = _timing("Fresh processes for each cell; by default, as doubts need.", "N"),
    timeout: Number = _timing("The hard limit on one call; 60.", "SECONDS"),
    python_limit: Number = _timing(
        "Skip pure Python if a call would take longer; 3, or 20 with --data.", "SECONDS"
    ),
    budget: Number = _timing("The most time to spend.", "SECONDS"),
    config: Path | None = _option(None, "Settings in TOML; options override them.", "FILE"),
) -> dict[str, Any]:
    given = dict(locals())
    del given["contender"], given["config"]
    given["sizes"] = sizes and ",".join(sizes)
    given |= {"contenders": contender, "features": table_options.names(features)}

    from linbench.bench.run.settings import with_config

    return with_config(config, given)


def runs_sessions(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, as its first parameter, and an orderly end when stopped."""
    shared, (_, *own) = signature(_given).parameters, signature(command).parameters.values()

    @wraps(command)
    def with_options(**options: Any) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            command(_given(**{name: options.pop(name) for name in shared}), **options)
        except KeyboardInterrupt as stop:
            notice(str(stop) or "interrupted")
            raise typer.Exit(INTERRUPTED) from None

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
    with_options.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options
