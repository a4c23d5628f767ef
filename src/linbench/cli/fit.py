"""`linbench fit`: from a table to a judged model."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linbench import InputError
from linbench.backends.solvers.catalog import SOLVERS
from linbench.cli import table_options
from linbench.cli.outputs import check_outputs
from linbench.cli.render.progress import Progress
from linbench.cli.table_options import numbers
from linbench.model.workflow.request import FitRequest

if TYPE_CHECKING:
    from linbench.model.workflow.analysis import Analysis


def _panel(name: str) -> Any:
    def option(text: str, *flags: str, **settings: Any) -> Any:
        return typer.Option(*flags, help=text, rich_help_panel=name, **settings)

    return option


_columns, _model, _judging, _solver, _output, _cluster = map(
    _panel, ("Columns", "Model", "Judging", "Solver", "Output", "Dask")
)
_LIST = " With --cv, a list to choose from."


def command(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="A table, - for standard input, a folder or a glob."
        ),
    ],
    target: Annotated[
        str | None, _columns("The column to predict. Default: the last numeric one.")
    ] = None,
    features: Annotated[
        str | None,
        _columns("Columns to predict from. Default: the other numeric ones.", metavar="A,B"),
    ] = None,
    one_hot: Annotated[
        str | None, _columns("Columns of categories to encode.", metavar="A,B")
    ] = None,
    weights: Annotated[
        str | None, _columns("The column of each row's weight.", metavar="COLUMN")
    ] = None,
    intercept: Annotated[bool, _model("Fit an intercept.")] = True,
    degree: Annotated[str, _model("Each feature's highest power." + _LIST, metavar="N,M")] = "1",
    l1: Annotated[str, _model("The lasso penalty." + _LIST, "--l1", metavar="X,Y")] = "0",
    l2: Annotated[str, _model("The ridge penalty." + _LIST, "--l2", metavar="X,Y")] = "0",
    positive: Annotated[bool, _model("Keep the coefficients at or above 0.", "--positive")] = False,
    test_size: Annotated[float | None, _judging("The share of rows to hold out, as 0.2.")] = None,
    cv: Annotated[int | None, _judging("Cross-validate on this many folds.", min=2)] = None,
    shuffle: Annotated[bool, _judging("Shuffle the rows before cutting folds.")] = True,
    level: Annotated[float, _judging("The confidence intervals' level.")] = 0.95,
    robust: Annotated[
        bool, _judging("HC3 standard errors, which allow unequal variances.", "--robust")
    ] = False,
    compare: Annotated[bool, _judging("Show scikit-learn's answer too.", "--compare")] = False,
    solver: Annotated[str, _solver(f"One of {', '.join(SOLVERS)}.")] = "auto",
    backend: Annotated[str, _solver("One that `linbench backends` lists.")] = "auto",
    device: Annotated[str, _solver("cpu or cuda.")] = "cpu",
    dtype: Annotated[str, _solver("float64 or float32.")] = "float64",
    learning_rate: Annotated[float | None, _solver("Default: derived from the data.")] = None,
    momentum: Annotated[float | None, _solver("The momentum solver's decay.")] = None,
    batch_size: Annotated[int | None, _solver("Rows to a batch.")] = None,
    epochs: Annotated[int | None, _solver("Run exactly this many epochs.")] = None,
    max_epochs: Annotated[int | None, _solver("Give up after this many epochs.")] = None,
    tol: Annotated[float | None, _solver("The relative error at which to stop.")] = None,
    stop_cost: Annotated[float | None, _solver("Stop once the cost is this low.")] = None,
    standardize: Annotated[bool, _solver("Descend on standardised columns.")] = True,
    start: Annotated[str | None, _solver("random, or a theta as 1,2,3. Default: zero.")] = None,
    seed: Annotated[int, _solver("Seeds shuffles, splits and a random start.", min=0)] = 0,
    json: Annotated[bool, _output("Print one JSON object.", "--json")] = False,
    plot: Annotated[Path | None, _output("Draw the fit to an .html, .svg or .png file.")] = None,
    save: Annotated[Path | None, _output("Write the model, for `linbench predict`.")] = None,
    log_every: Annotated[
        int | None, _output("Print the cost every N epochs.", min=1, metavar="N")
    ] = None,
    scheduler: Annotated[str | None, _cluster("A running scheduler's address.")] = None,
    workers: Annotated[int | None, _cluster("Workers to start on this machine.", min=1)] = None,
    memory_limit: Annotated[str | None, _cluster("Each such worker's memory, as 2GB.")] = None,
    decimal: table_options.Decimal = None,
    thousands: table_options.Thousands = None,
    separator: table_options.Separator = None,
    header: table_options.Header = None,
    sheet: table_options.Sheet = None,
    na: table_options.Na = None,
    skip: table_options.Skip = 0,
    day_first: table_options.DayFirst = None,
) -> None:
    """Fit a linear model to a table, and say how good it is."""
    from linbench.cli.render.fit_text import as_text
    from linbench.model.storage import Model, save_model
    from linbench.model.tables import ReadOptions
    from linbench.model.workflow.analysis import fit_table
    from linbench.model.workflow.document import as_document, as_json
    from linbench.model.workflow.reading import Cluster, find_files

    cluster = Cluster(scheduler, workers, memory_limit)
    options = {
        "solver": solver,
        "backend": cluster.backend(backend),
        "device": device,
        "dtype": dtype,
        "intercept": intercept,
        "positive": positive,
        "learning_rate": learning_rate,
        "momentum": momentum,
        "batch_size": batch_size,
        "epochs": epochs,
        "max_epochs": max_epochs,
        "tol": tol,
        "stop_cost": stop_cost,
        "standardize": standardize,
        "start": start if start in (None, "random") else numbers("--start", str(start)),
        "seed": seed,
    }
    request = FitRequest(
        options={name: value for name, value in options.items() if value is not None},
        candidates={
            "l1": numbers("--l1", l1),
            "l2": numbers("--l2", l2),
            "degree": numbers("--degree", degree, int),
        },
        test_size=test_size,
        folds=cv,
        shuffle=shuffle,
        level=level,
        robust=robust,
        compare=compare,
        log_every=log_every,
        plot=plot is not None,
    )
    progress = Progress(log_epochs=log_every is not None)
    paths = find_files(files, progress)
    check_outputs({"--plot": plot, "--save": save}, paths)
    if plot:
        _check_plot(plot)
    reading = {
        "target": target,
        "features": table_options.names(features),
        "one_hot": table_options.names(one_hot) or (),
        "weights": weights,
        "options": ReadOptions(
            decimal, thousands, separator, header, sheet, na or (), skip, day_first
        ),
    }
    with progress:
        analysis = fit_table(paths, reading, request, cluster, progress)
    table = analysis.table
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if save:
            error = analysis.summary.prediction_error if analysis.summary else None
            save_model(Model.from_fit(analysis.fit, table.target, table.encoding, error), save)
    finally:
        document = as_document(analysis)
        print(as_json(document) if json else as_text(document), flush=True)
    if plot:
        _draw(analysis, plot)


def _check_plot(path: Path) -> None:
    try:
        from linbench.model.plots.saving import image_format
    except ImportError as error:
        raise InputError(f"--plot needs altair and vl-convert-python: {error}") from error
    image_format(path)


def _draw(analysis: "Analysis", path: Path) -> None:
    from linbench.model.plots import plot

    table, (X, y) = analysis.table, analysis.rows_to_draw
    title = f"Fit of {table.target}"
    if len(y) < analysis.metrics.rows:
        title += f": a sample of {len(y):,} of {analysis.metrics.rows:,} rows"
    with Progress() as progress:
        progress.begin("drawing")
        try:
            plot(analysis.fit, X, y, path, table.features, table.target, title)
        except (ValueError, ArithmeticError) as error:
            raise OSError(f"cannot draw {path}: {error}") from error
