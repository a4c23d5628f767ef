"""Repeated options, and the options that say what a table's columns mean."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linbench
from linbench import cli as command_line

random = np.random.default_rng(0)
FRAME = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "y"])
FRAME["y"] += 1 + 2 * FRAME.a
FRAME["w"] = random.uniform(0.1, 9, 200)
FRAME.loc[[3, 150], "w"] = 0, np.nan
USED = FRAME[FRAME.w > 0]
X, Y, W = USED[["a", "b"]].to_numpy(), USED.y.to_numpy(), USED.w.to_numpy()


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs the command line in this process. Returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    FRAME.to_csv("w.csv", index=False)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["linbench", *line.split()])
        with pytest.raises(SystemExit) as stop:
            command_line.main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def fit(run):
    def call(line):
        status, output, messages = run(f"fit {line} --json")
        assert not status, messages
        return json.loads(output)

    return call


def theta(summary):
    return [summary["intercept"], *summary["coef"].values()]


def test_lists_add_up(fit, tmp_path):
    rows = [f"{'mf'[n % 2]},{'ny'[n % 3 > 0]},{n},{n % 5},{n * n}\n" for n in range(20)]
    (tmp_path / "t.csv").write_text("sex,smoker,a,b,y\n" + "".join(rows))
    summary = fit(
        "t.csv --one-hot sex --one-hot=smoker --features b --features a --cv 3 --cv 3 "
        "--l2 0,1 --l2 2 --degree 1 --degree 2"
    )
    assert summary["features"] == ["b", "a", "sex=m", "smoker=y"]
    assert len(summary["cross_validation"]["candidates"]) == 6


@pytest.mark.parametrize("name", ["run", "check"])
def test_lists_add_up_in_the_benchmark_commands(run, name):
    for option in ("--backends", "--solvers"):
        known = "numpy" if option == "--backends" else "gd"
        status, _, messages = run(f"{name} {option} abacus {option} {known}")
        assert (status, "abacus" in messages) == (2, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit w.csv --target a --target y", "--target takes one value, but is given 'a' and 'y'"),
        ("fit w.csv --start 1,2 --start 3", "--start takes one value"),
        ("fit w.csv --intercept --no-intercept", "--intercept and --no-intercept are both given"),
        ("predict m.json w.csv --out a --out b", "--out takes one value"),
        ("run --seed 1 --seed 2", "--seed takes one value"),
        ("check --timeout 1 --timeout 2", "--timeout takes one value"),
        ("report here --solver gd --solver cd", "--solver takes one value"),
        ("compare a b --threshold 2 --threshold 3", "--threshold takes one value"),
    ],
)
def test_other_options_must_not_contradict_themselves(run, line, message):
    status, output, messages = run(line)
    assert (status, output, message in messages) == (2, "", True)


@pytest.mark.parametrize("where", ["one file", "several files", "a cluster"])
def test_weights_agree_with_statsmodels(fit, request, where):
    api = pytest.importorskip("statsmodels.regression.linear_model")
    FRAME[:70].to_csv("0.csv", index=False)
    FRAME[70:].to_parquet("1.parquet", index=False)
    source = "w.csv" if where == "one file" else "0.csv 1.parquet"
    if where == "a cluster":
        source += f" --scheduler {request.getfixturevalue('scheduler')}"
    summary = fit(f"{source} --weights w --cv 4 --no-shuffle")
    reference = api.WLS(Y, np.c_[np.ones(len(Y)), X], W).fit()
    assert (summary["target"], summary["weights"], summary["rows_dropped"]) == ("y", "w", 2)
    assert theta(summary) == approx(reference.params, rel=1e-10)
    errors = [row["standard_error"] for row in theta(summary["uncertainty"])]
    assert errors == approx(reference.bse, rel=1e-10)
    assert summary["uncertainty"]["residual_standard_error"] == approx(reference.scale**0.5)
    assert summary["metrics"]["r2"] == approx(reference.rsquared, rel=1e-10)
    folds = linbench.cross_validate(X, Y, 4, False, W).best.mean
    assert summary["cross_validation"]["candidates"][0]["mean"]["mse"] == approx(folds.mse)


def test_held_out_rows_keep_their_weights(fit):
    summary = fit("w.csv --weights w --test-size 0.3")
    held = np.isin(Y, linbench.hold_out(X, Y, 0.3)[3])
    expected = linbench.fit(X[~held], Y[~held], sample_weight=W[~held])
    assert theta(summary) == approx(expected.theta, rel=1e-10)
    errors = expected.predict(X[held]) - Y[held]
    assert summary["test_metrics"]["mse"] == approx(np.average(errors**2, weights=W[held]))


@pytest.mark.parametrize("penalty", ["", "--l2 0.3", "--l1 0.2"])
def test_scikit_learn_gets_the_weights(fit, penalty):
    summary = fit(f"w.csv --weights w --compare {penalty}")
    assert theta(summary["scikit_learn"]) == approx(theta(summary), abs=1e-7)
    assert summary["scikit_learn"]["metrics"] == approx(summary["metrics"], rel=1e-6)


def test_bad_weights_are_named(run):
    assert "in column 'a' is a negative weight" in run("fit w.csv --weights a")[2]
    assert "both the target and the weights" in run("fit w.csv --weights y --target y")[2]


def test_the_output_counts_every_line_and_the_model_keeps_the_formats(run, fit, tmp_path):
    lines = ["Station 4", "day;rain;y", "13.01.2024;1.000,5;1000,5", "", "# moved"]
    lines += ["14.01.2024;-999;3", "15.01.2024;2;6", "17.01.2024;1;9", "Total;;1018,5", "By hand"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    options = "t.csv --features day,rain --na -999 --na gone --skip 1 --save m.json"
    summary = fit(options)
    assert summary["date_origins"] == {"day": "2024-01-13"}
    assert summary["passed_over"] == dict.fromkeys(
        ["preamble", "comments", "empty", "totals", "notes", "incomplete"], 1
    )
    text = run(f"fit {options}")[1]
    assert "3 used, 3 dropped (a missing value: 1, totals: 1, text alone: 1)" in text
    assert "passed over: above the table: 1, comments: 1, empty or ruled: 1" in text
    assert "day counts days since 2024-01-13" in text
    new = "rain;day\n1.500;01.02.2024\n-999;2024-01-13\ngone;2024-01-13\nlost;2024-01-13\n"
    (tmp_path / "new.csv").write_text(new)
    predicted = run("predict m.json new.csv --na lost --no-echo")[1].replace('"', "").split("\n")
    assert (float(predicted[1]), predicted[2:]) == (approx(1500 + 2 * 19), [""] * 4)
