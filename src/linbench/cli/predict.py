"""`linbench predict`: a saved model's prediction for each row of a table."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from linbench import InputError
from linbench.cli import table_options
from linbench.cli.outputs import check_outputs
from linbench.cli.terminal import notice


def command(
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from `linbench fit --save`.")
    ],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table, or - for standard input.")],
    out: Annotated[
        Path | None, typer.Option(help="Write to this file, not to standard output.")
    ] = None,
    echo: Annotated[bool, typer.Option(help="Repeat the table's own columns first.")] = True,
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add prediction intervals at this level, as 0.95."),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Each row's weight, for a weighted model's intervals."),
    ] = None,
    decimal: table_options.Decimal = None,
    thousands: table_options.Thousands = None,
    separator: table_options.Separator = None,
    header: table_options.Header = None,
    sheet: table_options.Sheet = None,
    na: table_options.Na = None,
    skip: table_options.Skip = 0,
    day_first: table_options.DayFirst = None,
) -> None:
    """Write a table as CSV, with a saved model's prediction in a last column."""
    import numpy as np

    from linbench.cli.render.predictions import csv_blocks
    from linbench.model.storage import load_model
    from linbench.model.tables import Feature, ReadOptions, read_features
    from linbench.system import replacing

    check_outputs({"--out": out}, [model_file, file])
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval must lie between 0 and 1, not {interval:g}")
    if weights is not None and interval is None:
        raise InputError("--weights sets the width of --interval, which is not given")
    model = load_model(model_file)
    options = ReadOptions(decimal, thousands, separator, header, sheet, na or (), skip, day_first)
    wanted = model.encoding if weights is None else (*model.encoding, Feature(weights, None))
    table = read_features(file, wanted, options)
    X, name = table.X if weights is None else table.X[:, :-1], f"predicted_{model.target}"
    predicted = model.predict(X)
    results = {name: predicted}
    if interval is not None:
        # A row with no weight gets no bounds.
        given = None if weights is None else np.nan_to_num(table.X[:, -1])
        results[f"{name}_low"], results[f"{name}_high"] = model.prediction_interval(
            X, interval, given
        )
    blocks = csv_blocks(table if echo else None, results)
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
    else:
        try:
            sys.stdout.buffer.writelines(blocks)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            # The reader has all it wants. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
    if comments := table.passed_over.get("comments"):
        notice(f"note: lines taken for comments, not rows: {comments:,}")
    if blank := np.count_nonzero(~np.isfinite(predicted)):
        missing = np.count_nonzero(np.isnan(X).any(axis=1))
        for count, cause in ((missing, "a missing value"), (blank - missing, "overflow")):
            if count:
                notice(f"note: no prediction in {count:,} of {len(predicted):,} rows: {cause}")
