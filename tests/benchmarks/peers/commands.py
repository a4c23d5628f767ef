"""Whole processes: the command line beside the pandas and scikit-learn script that it replaces."""

import io
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import figure, problem, race, table, times

from linbench.bench.oracle import reference

FIT = """
import json, sys, pandas
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
table = pandas.{reader}(sys.argv[1])
X, y = table.iloc[:, :-1], table.iloc[:, -1]
model = LinearRegression().fit(X, y)
predicted = model.predict(X)
scores = [score(y, predicted) for score in (mean_absolute_error, mean_squared_error, r2_score)]
print(json.dumps({{"intercept": model.intercept_, "coef": dict(zip(X, model.coef_))}}))
"""
PREDICT = """
import json, sys, pandas
model, table = json.load(open(sys.argv[1])), pandas.read_csv(sys.argv[2])
table["predicted_y"] = table.iloc[:, :-1] @ model["coef"] + model["intercept"]
table.to_csv(sys.stdout, index=False)
"""
FILES = [(30, "csv"), (10**5, "csv"), (10**6, "csv"), (10**5, "csv.gz"), (10**6, "parquet")]
FILES += [(10**4, "xlsx")]
KINDS = {"parquet": "parquet", "xlsx": "excel"}


def python(*arguments):
    # An installed package has its bytecode on disk, as the peers do.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONWARNINGS": "ignore"}
    return partial(subprocess.check_output, [sys.executable, *map(str, arguments)], env=env)


def row(label, ours, theirs, check):
    mine, peer = race({"ours": ours, "theirs": theirs}, check).values()
    return [label, figure(mine), figure(peer), times(peer / mine)]


def rows_for_file(folder, rows, suffix):
    X, y = problem(rows, 10)
    path, kind, answer = (
        folder / f"{rows}.{suffix}",
        KINDS.get(suffix, "csv"),
        reference.solve(X, y),
    )
    getattr(pd.DataFrame(X).add_prefix("x").assign(y=y), f"to_{kind}")(path, index=False)

    def check_fit(name, printed):
        found, target = json.loads(printed), answer.target()
        theta = np.array([found["intercept"], *found["coef"].values()])
        assert target.error(theta) <= target.tolerance, f"{name} is wrong"

    def check_predictions(_, printed):
        found = pd.read_csv(io.BytesIO(printed), usecols=["predicted_y"]).predicted_y
        np.testing.assert_allclose(found, answer.theta[0] + X @ answer.theta[1:], atol=1e-9)

    ours, script = (
        python("-m", "linbench", "fit", path, "--json"),
        FIT.format(reader=f"read_{kind}"),
    )
    yield row(f"`fit`, {rows:,} rows of {suffix}", ours, python("-c", script, path), check_fit)
    if suffix == "csv" and rows < 10**6:
        model = folder / f"{rows}.json"
        python("-m", "linbench", "fit", path, "--save", model)()
        pair = python("-m", "linbench", "predict", model, path), python("-c", PREDICT, model, path)
        yield row(f"`predict`, {rows:,} rows of csv", *pair, check_predictions)


def whole_processes():
    with tempfile.TemporaryDirectory() as folder:
        rows = [line for file in FILES for line in rows_for_file(Path(folder), *file)]
    return table(["seconds, 10 features", "linbench", "the script", "speed-up"], sorted(rows))
